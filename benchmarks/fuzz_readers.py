"""Coverage-guided fuzzing: any bytes must give a table or one of our errors. Needs atheris.

Usage: python -m benchmarks.fuzz_readers -max_total_time=120
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mklserve.data", "mklserve.column_names"]):
    from mklserve.data.limits import Limits
    from mklserve.errors import MKLServeError
    from tests.data.reading import encoded, prepared, read
    from tests.data.test_exports import CLS, GCT, GEO, study
    from tests.data.test_joins import RIGHT, SHEET, csv, predicted
    from tests.data.test_readers import IN_PROCESS

LIMITS = Limits(16, 16, 10**4, 10**4, 10**6)


def read_anything(content: bytes) -> None:
    with suppress(MKLServeError):
        schema = prepared(read(content, LIMITS)).schema
        encoded(schema, read(content, LIMITS, schema))
    with suppress(MKLServeError, UnicodeError):
        predicted(study(csv(SHEET), content).schema, view0=content.decode())


def main() -> None:
    with tempfile.TemporaryDirectory() as corpus:
        seeds = [
            *IN_PROCESS,
            *(CLS, GCT, GEO),
            *(view for _, view, _ in RIGHT.values() if isinstance(view, str)),
            "+1 1:0.5 3:2\n-1 2:1\n",
            "when,ok,c\n2024-01-31,yes,a\n1/2/2024,no,b\n",
        ]
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
        atheris.Setup([*sys.argv, corpus], read_anything)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
