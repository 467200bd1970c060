"""Opening the fixtures of a release. They are never regenerated; a new format gets a new folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def restored(site, release):
    shutil.copytree(release / "data", site.data_dir)
    with closing(sqlite3.connect(site.data_dir / "mklserve.db")) as database:
        database.executescript((release / "database.sql").read_text())
    return site


def assert_within(old, new, where="", within=1e-6):
    """Every value of `old` is in `new`, which may have more fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            if value is not None:
                assert_within(value, new[key], f"{where}.{key}", within)
    elif isinstance(old, list):
        for position, pair in enumerate(zip(old, new, strict=True)):
            assert_within(*pair, f"{where}[{position}]", within)
    else:
        assert new == (pytest.approx(old, abs=within) if isinstance(old, float) else old), where
