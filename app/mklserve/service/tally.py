"""What this process has predicted, by model name. The number of series is bounded."""

import threading
from collections import Counter
from typing import TYPE_CHECKING, Literal

from mklserve.data.tables.spelling import cell_text

if TYPE_CHECKING:
    from mklserve.model.predicting.answers import Answer

Kind = Literal["predictions", "unfamiliar", "absent views"]

OTHER = "(other)"
_MOST_NAMES, _MOST_VALUES = 100, 50  # The values are a name's classes and views.


class Tally:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[tuple[Kind, str]]] = {}
        self._lock = threading.Lock()

    def add(self, name: str | None, answer: "Answer") -> None:
        answered = answer.answered
        classes, found = answer.state.classes, list[tuple[Kind, str, int]]()
        for choice, count in Counter(answer.choices[answered].tolist()).items():
            found.append(("predictions", cell_text(classes[choice]), count))
        if answer.remoteness is not None:
            found.append(("unfamiliar", "", int((answer.remoteness[answered] > 1).sum())))
        for view, rows in answer.rows.absent.items():
            found.append(("absent views", view, int(rows[answered].sum())))
        with self._lock:
            name = name or "(unnamed)"
            if name not in self._counts:
                name = name if len(self._counts) < _MOST_NAMES else OTHER
                self._counts.setdefault(name, Counter())
            counts = self._counts[name]
            for kind, value, count in found:
                has_room = not value or (kind, value[:100]) in counts or len(counts) < _MOST_VALUES
                counts[kind, value[:100] if has_room else OTHER] += count

    def counts(self, kind: Kind) -> list[tuple[str, str, int]]:
        """Each name, with a class or a view, and its count."""
        with self._lock:
            return [
                (name, value, count)
                for name, counts in self._counts.items()
                for (own_kind, value), count in counts.items()
                if own_kind == kind
            ]
