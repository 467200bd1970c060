"""The one CSV writer. A user's text stays text when a spreadsheet opens the result."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from mklserve.schemas import OutOfFoldTable, Prediction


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


def prediction_csv(prediction: Prediction, with_ids: bool) -> Iterator[str]:
    """Without ids, each line that the input skipped among its rows is an empty line here too, so
    that the two files can be laid side by side."""
    count, rows = len(prediction.predictions), prediction.rows
    columns: dict[str, Sequence[object]] = {}
    if with_ids:
        columns = {"id": prediction.ids} if prediction.ids else {"row": rows or range(1, count + 1)}
    columns["prediction"] = prediction.predictions
    for name, matrix in (("probability", prediction.probabilities), ("score", prediction.scores)):
        for c, label in enumerate(prediction.classes if matrix else ()):
            heading = f"{name}_{_spelt(label)}"
            heading += "_" * (heading in columns)  # The labels 1 and "1" are spelt alike.
            columns[heading] = [values and values[c] for values in matrix or ()]
    if prediction.sets:
        columns["set"] = [labels and "|".join(map(_spelt, labels)) for labels in prediction.sets]
    if prediction.reasons:
        columns["reasons"] = [
            "; ".join(f"{r.column} = {_spelt(r.value)} ({r.effect:+.3g})" for r in reasons or ())
            for reasons in prediction.reasons
        ]
    if with_ids and prediction.unfamiliar:
        columns["unfamiliar"] = prediction.unfamiliar
    if with_ids and prediction.absent_views:
        columns["absent_views"] = ["|".join(views or ()) for views in prediction.absent_views]
    yield from csv_lines([list(columns)])
    for number, line in enumerate(csv_lines(zip(*columns.values(), strict=True))):
        skipped = rows[number] - rows[number - 1] - 1 if rows and number and not with_ids else 0
        yield "\n" * skipped + line


def _spelt(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool) else "" if cell is None else str(cell)
