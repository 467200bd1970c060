"""Columns that a program keeps for its own ends, which measure nothing of a sample."""

import re

from mklserve.column_names import fold
from mklserve.data.columns.base import Column, Survey
from mklserve.data.profiles import DECOY
from mklserve.data.tables.table import Table

_SPLIT_WORD = re.compile(r"(train|test)(ing)?|val(id(ation)?)?|dev|hold ?-?out|eval(uation)?")
_SPLIT_NAME = re.compile(
    r"(is|in) (train|test)(ing)?( set)?|train|(cv |k ?)?fold|train test( split)?"
)
_MOST_FOLDS = 20


def decoy_columns(table: Table) -> list[int]:
    named = [p for p, name in enumerate(table.own_names) if DECOY.match(name)]
    for file in table.view_files.values():
        named += [p for name, p in file.columns.items() if DECOY.match(name)]
    return sorted(
        {*table.decoys, *named, *(p for p, key in table.keys.items() if DECOY.match(key))}
    )


def marks_split(survey: Survey, position: int, column: Column) -> bool:
    """Whether it says which rows were for training and which for a test."""
    if column.kind == "categorical":
        words = [fold(word).removesuffix(" set") for word in survey.words(position)[0]]
        if all(map(_SPLIT_WORD.fullmatch, words)) and any(w.startswith("train") for w in words):
            return True
    is_named = len(column.name) < 20 and _SPLIT_NAME.fullmatch(
        column.name.lower().replace("_", " ")
    )
    if not is_named or column.kind not in ("numeric", "boolean"):
        return False
    words = [*survey.words(position)[0]]
    return len(words) <= _MOST_FOLDS and (
        column.kind == "boolean" or all(map(str.isdecimal, words))
    )
