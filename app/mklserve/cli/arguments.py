"""The flags that commands share, and their translation to the fields of a request."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mklserve import errors
from mklserve.catalog import FILE_FORMATS
from mklserve.column_names import view_name

if TYPE_CHECKING:
    from mklserve.cli.backend import Backend

FORMATS_HELP = f"A table: {', '.join(FILE_FORMATS)}."

File = Annotated[Path, typer.Argument(metavar="FILE", help=FORMATS_HELP)]
ModelId = Annotated[str, typer.Argument(metavar="MODEL", help="A model's id or name.")]
Url = Annotated[
    str | None, typer.Option(help="A server to use, in place of the local data folder.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Target = Annotated[
    str | None, typer.Option(metavar="COL", help="The label column. Default: detected.")
]
NewName = Annotated[str | None, typer.Option(help="A name to predict by.")]
Promote = Annotated[
    str | None,
    typer.Option(
        help="When it takes the name: unless_worse (default), if_better, always or never."
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Leave a column out. May be repeated.")
]
Spec = Annotated[
    str | None,
    typer.Option(
        metavar="JSON", help="Any other fields of the API's request, or @FILE to read them."
    ),
]
IdColumn = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names each sample.")
]
Group = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The column of subjects or batches, which no split parts."),
]
TimeColumn = Annotated[
    str | None,
    typer.Option(
        "--time", "--time-column", metavar="COL", help="Test on later rows by this column."
    ),
]
Split = Annotated[
    str | None, typer.Option(help="auto (default) keeps tied rows together; random does not.")
]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="Use a column that would be left out. May be repeated."),
]
AsGiven = Annotated[
    bool, typer.Option("--as-given", help="Use every column, and take the rows as independent.")
]
Weight = Annotated[str | None, typer.Option(metavar="COL", help="The column of row weights.")]
ViewFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--view-file", metavar="[NAME=]PATH", help="A view, joined on ids. May be repeated."
    ),
]
SkipErrors = Annotated[bool, typer.Option("--skip-errors", help="Go on past unreadable rows.")]
Costs = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL=COST", help="The cost of missing a label. May be repeated."),
]
OutOfRange = Annotated[
    str | None,
    typer.Option(
        help="For values far from those of training: refuse (default), missing or answer."
    ),
]
AllowAbsentViews = Annotated[
    bool, typer.Option("--allow-absent-views", help="Let the file lack whole views.")
]
GeneSets = Annotated[
    Path | None, typer.Option(metavar="PATH", help="A GMT file; each set is a view.")
]


_GROUPS = "Name the subjects' column with --group."
_RANDOM = "If new rows are like a random sample of these, add --split random."
_ANYWAY = "--out-of-range answer answers anyway."
_KEEP = "--keep uses a column anyway."


def _spec(condition: str, fields: str) -> str:
    return f"{condition}, add --spec '{{{fields}}}'."


# In place of the API's remedies, by a notice's code. Any other field is reached through --spec.
REMEDIES = {
    "target_guessed": "--target chooses another.",
    "target_leak": "If new rows will not have it, leave it out with --drop.",
    "counts_detected": "--measurements overrules that.",
    "intensities_detected": "--measurements overrules that.",
    **dict.fromkeys(
        ("value_out_of_range", "column_out_of_range", "categories_all_unknown"),
        "Or add --out-of-range missing, --out-of-range answer or --skip-errors.",
    ),
    **dict.fromkeys(("looks_logged", "looks_unlogged", "few_reads"), _ANYWAY),
    "cohort_differs": f"For a cohort from another platform, run mklserve adapt first. {_ANYWAY}",
    "target_unclear": "Name it with --target.",
    "target_is_duration": "Give that with --target, this with --duration, and a --horizon.",
    "versus_optimistic": "Train it with --nested.",
    **{f"tied_by_{kind}": _RANDOM for kind in ("column", "copies", "time")},
    "tied_by_order": f"If you know the subjects, name their column with --group. {_RANDOM}",
    "join_ids_repeat": f"Choose other ids with --id. {_GROUPS}",
    "join_ambiguous": "--id names the table's.",
    "no_common_id": "--id names the table's ids, whatever they look like.",
    "groups_assumed": "--group overrules that.",
    "sheet_columns_unread": "--keep uses one, and --covariate judges the model against it.",
    "name_unknown": "mklserve names lists those in use.",
    "file_is_gene_sets": "Give it with --gene-sets, beside the table.",
    "file_is_labels": "Give its GCT file with --view-file.",
    "no_labels": "Give a file of labels, such as a .cls, and this one with --view-file.",
    "encoding_guessed": _spec("If that is garbled", '"read": {"encoding": "NAME"}'),
    **dict.fromkeys(
        ("long_table", "long_table_faulty"),
        _spec("If each row is a sample", '"read": {"long": false}'),
    ),
    "sheet_guessed": _spec("For another", '"read": {"sheet": "NAME"}'),
    "decimal_mark_unknown": _spec("For a decimal comma", '"read": {"decimal": ","}'),
    "point_in_doubt": _spec("If it marks thousands", '"read": {"decimal": ","}'),
    "date_order_unknown": _spec("For the day first", '"read": {"day_first": true}'),
    **dict.fromkeys(("identifiers_left_out", "recoded_left_out"), _KEEP),
    "doubtful_columns": "--keep makes a column an ordinary one, and --drop leaves it out.",
}

opened = ExitStack()  # Closed when the command ends.


def backend_of(url: str | None) -> "Backend":
    if url:
        from mklserve.cli.backend import Backend

        return opened.enter_context(Backend(url, retries=2))
    from mklserve.cli.local import Local

    return opened.enter_context(Local())


def show(result: Any, as_json: bool) -> None:
    from mklserve.cli import output

    output.show(result, as_json)


def number_of(text: str | None) -> float | None:
    try:
        return float(text[:-1]) / 100 if text and text.endswith("%") else float(text or "")
    except ValueError:
        return None


def views_of(given: list[str] | None) -> dict[str, list[str]]:
    views: dict[str, list[str]] = {}
    for view in given or []:
        name, equals, columns = view.partition("=")
        if not equals:
            raise errors.InvalidInputError(
                f"--view takes NAME=COLUMNS, such as rna='rna_*', not {view!r}."
            )
        views.setdefault(name, []).extend(columns.split(","))
    return views


def listed(given: list[str] | None) -> list[str]:
    """A flag that is repeated, or has commas."""
    return [item.strip() for text in given or [] for item in text.split(",")]


def measurements_of(given: list[str] | None) -> str | dict[str, str]:
    by_view = dict(item.rpartition("=")[::2] for item in listed(given))
    if "" in by_view and len(by_view) > 1:
        raise errors.InvalidInputError("--measurements takes one KIND, or VIEW=KIND for each view.")
    return by_view.get("") or by_view


def options_of(spec: str | None, **flags: Any) -> dict[str, Any]:
    text = Path(spec[1:]).read_bytes() if spec and spec.startswith("@") else spec
    try:
        fields = json.loads(text or "{}")
    except ValueError as error:
        raise errors.InvalidInputError(f"--spec is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise errors.InvalidInputError("--spec must be a JSON object.")
    return fields | {
        name: value
        for name, value in flags.items()
        if value or (isinstance(value, int | float) and value is not False)
    }


def files_of(
    file: Path | None, view_files: list[str] | None, **others: Path | None
) -> dict[str, Any]:
    """As arguments of the Client."""

    views: dict[str, Path] = {}
    for given in view_files or []:
        name, equals, path = given.partition("=")
        name, path = (
            (name, path) if equals and not Path(given).exists() else (view_name(given), given)
        )
        if name in views or not name:
            raise errors.InvalidInputError(
                f"--view-file: each view needs a name of its own, not {name!r}. Write NAME=PATH."
            )
        views[name] = Path(path).expanduser()
    return {"data": file, "view_files": views, **others}


def costs_of(given: list[str] | None) -> dict[str, str]:
    return dict(each.rpartition("=")[::2] for each in given or [])
