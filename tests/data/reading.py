import io

import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.prepare import prepare, read_target
from mklserve.data.readers import read_table
from mklserve.options import ColumnOptions, ReadOptions

NO_LIMITS = Limits()


def read(content, limits=NO_LIMITS, known=(), **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(content), ReadOptions(**options), limits, known)


def prepared(table, specs=(), **options):
    table = read(table) if isinstance(table, str | bytes) else table
    options = ColumnOptions(**options)
    target, labels = read_target(table, options, NO_LIMITS)
    return prepare(
        table, target, labels, np.flatnonzero(labels.codes >= 0), options, NO_LIMITS, specs
    )


def dense(features):
    return features.toarray() if sparse.issparse(features) else features


def labels_of(result):
    return [result.labels.classes[code] for code in result.labels.codes if code >= 0]
