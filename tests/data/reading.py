import io

from mklserve.data.limits import Limits
from mklserve.data.readers import read_table
from mklserve.data.readers.source import Expected
from mklserve.model.predicting.reading import expected_by, read_rows
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions, PredictOptions, ReadOptions

NO_LIMITS = Limits()


def read(content, limits=NO_LIMITS, schema=None, **options):
    content = content.encode() if isinstance(content, str) else content
    expected = expected_by(schema) if schema else Expected()
    return read_table(io.BytesIO(content), ReadOptions(**options), limits, expected)


def prepared(table, **options):
    table = read(table, **options.get("read", {})) if isinstance(table, str | bytes) else table
    return prepare(Study(table), FitOptions(**options), NO_LIMITS)


def new_rows(schema, table, **options):
    table = read(table, schema=schema) if isinstance(table, str | bytes) else table
    return read_rows(schema, table, PredictOptions(**options))


def encoded(schema, table, **options):
    return new_rows(schema, table, **options).features


def labels_of(result):
    return [result.classes[code] for code in result.samples.labels]
