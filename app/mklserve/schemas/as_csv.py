"""The one CSV writer. A user's text stays text when a spreadsheet opens the result."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mklserve.schemas import OutOfFoldTable


def spreadsheet_safe(cell: object) -> str:
    """A leading quote keeps a spreadsheet from running a label such as "=1+1". Signs before a lone
    number or word, as in -1 and +ve, can call nothing and stay as they are."""
    text = _spelt(cell)
    formula = re.match(r"[=+\-@\t\r]", text) and not re.fullmatch(r"[-+]*[\w.]*(e[-+]\d+)?", text)
    return f"'{text}" if formula else text


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)  # It quotes a carriage return only if that is in its line ending.
    for row in rows:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow(cell if isinstance(cell, float) else spreadsheet_safe(cell) for cell in row)
        yield buffer.getvalue().removesuffix("\r\n") + "\n"


def out_of_fold_csv(table: OutOfFoldTable) -> Iterator[str]:
    header = ["id", "group", "fold", "label", "prediction"]
    yield from csv_lines([header + [f"probability_{_spelt(label)}" for label in table.classes]])
    yield from csv_lines(
        [r.id, r.group, r.fold, r.label, r.prediction, *r.probabilities] for r in table.rows or ()
    )


def prediction_csv(
    reply: Mapping[str, Any], with_ids: bool, with_notes: bool = False
) -> Iterator[str]:
    """`reply` has the fields of a Prediction. Without ids, each line that the input skipped among
    its rows is an empty line here too, so that the two files can be laid side by side. `with_notes`
    adds why a row was skipped, and each row's warnings."""
    count, rows = len(reply["predictions"]), reply.get("rows")
    numbers, columns = rows or range(1, count + 1), dict[str, Sequence[object]]()

    def add_by_class(name: str, matrix: Any) -> None:
        for c, label in enumerate(() if matrix is None else reply["classes"]):
            heading = f"{name}_{_spelt(label)}"
            while heading in columns:  # The labels 1 and "1" are spelt alike.
                heading += "_"
            columns[heading] = [None if values is None else float(values[c]) for values in matrix]

    if with_ids:
        columns = {"id": reply["ids"]} if reply.get("ids") else {"row": numbers}
    columns["prediction"] = reply["predictions"]
    add_by_class("probability", reply.get("probabilities"))
    add_by_class("score", reply.get("scores"))
    if sets := reply.get("sets"):
        columns["set"] = ["|".join(map(_spelt, labels or ())) for labels in sets]
    if reasons := reply.get("reasons"):
        columns["reasons"] = [
            "; ".join(
                f"{r['column']} = {_spelt(r['value'])} ({r['effect']:+.3g})" for r in own or ()
            )
            for own in reasons
        ]
    if with_ids and reply.get("unfamiliar"):
        columns["unfamiliar"] = reply["unfamiliar"]
    if with_ids and reply.get("absent_views"):
        columns["absent_views"] = ["|".join(views or ()) for views in reply["absent_views"]]
    for view, part in (reply.get("contributions") or {}).items():
        add_by_class(f"contribution_{view}", part)
    if with_notes and (errors := {e["row"]: e["detail"] for e in reply.get("errors") or ()}):
        columns["error"] = [errors.get(number) for number in numbers]
    if with_notes and reply.get("warnings"):
        of_all = [
            n["message"] for n in reply["notices"] if not (n["routine"] or "rows" in n["fields"])
        ]
        own = reply.get("row_warnings") or [[]] * count
        columns["warnings"] = [" ".join([*(texts or ()), *of_all]) for texts in own]
    yield from csv_lines([list(columns)])
    for number, line in enumerate(csv_lines(zip(*columns.values(), strict=True))):
        skipped = rows[number] - rows[number - 1] - 1 if rows and number and not with_ids else 0
        yield "\n" * skipped + line


def _spelt(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool) else "" if cell is None else str(cell)
