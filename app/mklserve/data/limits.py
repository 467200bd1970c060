"""How large an input may be. Readers check as they go, so a refusal is quick."""

import sys
from dataclasses import dataclass

from mklserve.errors import LimitExceededError

LONGEST_CELL = 2**24


@dataclass(frozen=True)
class Limits:
    """Each field mirrors the setting of the same name. The default is no limit."""

    max_unpacked_mb: float = float("inf")
    max_json_mb: float = float("inf")
    max_rows: float = float("inf")
    max_columns: float = float("inf")
    max_cells: float = float("inf")
    max_classes: float = float("inf")
    max_kernels: float = float("inf")
    max_grid: float = float("inf")
    max_fits: float = float("inf")

    def check_unpacked(self, size: int) -> None:
        enforce(size / 2**20, self.max_unpacked_mb, "MB when unpacked", "max_unpacked_mb")

    def check_shape(self, rows: int, columns: int, cells: int | None = None) -> None:
        """`cells` is the number stored, where that is less than rows times columns."""
        enforce(rows, self.max_rows, "rows", "max_rows")
        enforce(columns, self.max_columns, "columns", "max_columns")
        enforce(rows * columns if cells is None else cells, self.max_cells, "cells", "max_cells")

    @property
    def longest_line(self) -> int:
        """In characters: room for every column, or for one long sequence."""
        return int(min(LONGEST_CELL + 32 * self.max_columns, sys.maxsize - 1))

    def check_line(self, line: str) -> None:
        self.check_shape(1, max(map(line.count, "\t;,|")))
        enforce(len(line), self.longest_line, "characters in one line", "max_columns")

    def check_line_count(self, count: int) -> None:
        """Empty lines and comments are no rows, but there is a limit to them too."""
        enforce(count, 3 * self.max_rows + self.max_columns, "lines", "max_rows")


def enforce(amount: float, limit: float, unit: str, setting: str) -> None:
    if amount > limit:
        raise LimitExceededError(
            f"The input has more than the limit of {limit:,.10g} {unit}. "
            f"Send less, or raise MKLSERVE_{setting.upper()}."
        )
