"""The commands. Results go to standard output and everything else to standard error."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from mklserve import __version__, errors
from mklserve.catalog import ALGORITHMS
from mklserve.cli import production
from mklserve.cli.arguments import (
    FORMATS_HELP,
    REMEDIES,
    AllowAbsentViews,
    AsGiven,
    AsJson,
    Costs,
    Drop,
    File,
    GeneSets,
    Group,
    IdColumn,
    Keep,
    ModelId,
    NewName,
    OutOfRange,
    Promote,
    SkipErrors,
    Spec,
    Split,
    Target,
    TimeColumn,
    Url,
    ViewFiles,
    Weight,
    backend_of,
    costs_of,
    files_of,
    listed,
    measurements_of,
    number_of,
    opened,
    options_of,
    show,
    views_of,
)

_EXIT_CODES: dict[type[Exception], int] = {
    errors.InvalidInputError: 2,
    errors.LimitExceededError: 2,
    errors.NotFoundError: 3,
    errors.UnavailableError: 4,
    errors.QueueFullError: 4,
    errors.RequestTimeoutError: 4,
    errors.UnauthorizedError: 5,
    errors.ForbiddenError: 5,
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(production.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Multi-class multiple kernel learning: train, predict, and see which views matter."""


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave training to separate workers.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only check that the API answers at this address.")
    ] = False,
) -> None:
    """Run the API, the dashboard and a worker."""
    from mklserve.cli import processes

    if check:
        processes.check_api(host, port)
    else:
        processes.serve(host, port, with_worker=not no_worker)


@app.command()
def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Only check that a worker is alive on this machine.")
    ] = False,
) -> None:
    """Run a worker alone."""
    from mklserve.cli import processes

    (processes.check_worker if check else processes.work)()


@app.command()
def train(
    file: File,
    target: Target = None,
    name: NewName = None,
    promote: Promote = None,
    view: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COLS", help="A view, such as rna='rna_*'. May be repeated."),
    ] = None,
    drop: Drop = None,
    algorithm: Annotated[
        str | None,
        typer.Option(help=f"{', '.join(ALGORITHMS)}. Default: auto."),
    ] = None,
    holdout: Annotated[
        str | None, typer.Option(help="A fraction of the rows, or a second file, to test on.")
    ] = None,
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Bound the search.")
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            "--duration",
            "--duration-column",
            metavar="COL",
            help="When the target's event happened.",
        ),
    ] = None,
    horizon: Annotated[float | None, typer.Option(help="Predict the event by this time.")] = None,
    censored: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="The target's value for no event.")
    ] = None,
    cost: Costs = None,
    like: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Train with its options.")
    ] = None,
    id_column: IdColumn = None,
    group: Group = None,
    time_column: TimeColumn = None,
    split: Split = None,
    keep: Keep = None,
    as_given: AsGiven = False,
    weight: Weight = None,
    view_files: ViewFiles = None,
    gene_sets: GeneSets = None,
    nested: Annotated[
        bool | None,
        typer.Option(help="Keep tuning out of the figures. Default: wherever that matters."),
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Draw the outer folds this often.")
    ] = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(
            "--covariate",
            "--covariates",
            metavar="COL",
            help="Judge the model against a column. May be repeated.",
        ),
    ] = None,
    panel: Annotated[
        list[str] | None,
        typer.Option(metavar="COUNT", help="Read at most this many columns, or try 5,10,30."),
    ] = None,
    permutations: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Shuffle the labels, for a p-value.")
    ] = None,
    learning_curve: Annotated[
        bool, typer.Option("--learning-curve", help="Also fit on parts of the rows.")
    ] = False,
    measurements: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[VIEW=]KIND", help="counts, intensities or plain. Default: detected."
        ),
    ] = None,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on a file."""
    from mklserve.cli import output

    fraction = number_of(holdout)
    options = options_of(
        spec,
        target=target,
        name=name,
        promote=promote,
        views=views_of(view),
        drop=drop,
        algorithm=algorithm,
        holdout=fraction,
        time_budget=time_budget,
        like=like,
        costs=costs_of(cost),
        duration_column=duration,
        horizon=horizon,
        censored=censored,
        id_column=id_column,
        group_column=group,
        time_column=time_column,
        split=split,
        keep=keep,
        as_given=as_given,
        weight_column=weight,
        repeats=repeats,
        covariates=listed(covariates),
        panel=[int(size) if size.isdecimal() else size for size in listed(panel)],
        permutations=permutations,
        learning_curve=learning_curve,
        measurements=measurements_of(measurements),
    )
    if nested is not None:
        options["nested"] = nested
    second_file = Path(holdout) if holdout and fraction is None else None
    with output.progress_bar() as progress:
        model = backend_of(url).run_training(
            files_of(file, view_files, gene_sets=gene_sets, holdout_data=second_file),
            options,
            progress,
        )
    show(model, as_json)


@app.command()
def predict(
    model: ModelId,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=FORMATS_HELP)] = None,
    view_files: ViewFiles = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    scores: Annotated[bool, typer.Option("--scores", help="Add each class's score.")] = False,
    ids: Annotated[
        bool,
        typer.Option("--ids", help="Start with each row's id, and end with what is odd about it."),
    ] = False,
    id_column: IdColumn = None,
    coverage: Annotated[
        float | None, typer.Option(help="Add the labels that cannot be ruled out, such as at 0.9.")
    ] = None,
    explain: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Add each row's reasons.")
    ] = None,
    cost: Costs = None,
    skip_errors: SkipErrors = False,
    out_of_range: OutOfRange = None,
    allow_absent_views: AllowAbsentViews = False,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a file, as CSV."""
    from mklserve.cli import output

    options = options_of(
        spec,
        probabilities=probabilities,
        scores=scores,
        id_column=id_column,
        coverage=coverage,
        explain=explain,
        costs=costs_of(cost),
        out_of_range=out_of_range,
        on_error="skip" if skip_errors else None,
        allow_absent_views=allow_absent_views,
    )
    prediction = backend_of(url).predict(model, **files_of(file, view_files), **options)
    # View files alone give rows in an order that only their ids can tell.
    output.show_prediction(prediction, as_json, with_ids=ids or bool(id_column) or file is None)


@app.command()
def weights(model: ModelId, url: Url = None, as_json: AsJson = False) -> None:
    """Show a model's weights by view and by kernel."""

    show(backend_of(url).kernel_weights(model), as_json)


@app.command()
def report(
    model: ModelId,
    rho: Annotated[
        float, typer.Option(min=1e-9, max=1e9, help="The margin of the margin bound.")
    ] = 1.0,
    delta: Annotated[float, typer.Option(min=1e-12, max=0.999, help="1 - the confidence.")] = 0.05,
    specificity: Annotated[float, typer.Option(help="Of the operating points.")] = 0.95,
    sensitivity: Annotated[float | None, typer.Option(help="To reach in its place.")] = None,
    html: Annotated[
        bool, typer.Option("--html", help="Print a page that opens offline, or save it as PATH.")
    ] = False,
    path: Annotated[Path | None, typer.Argument(metavar="[PATH]")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's accuracy, errors and bounds."""

    if html:
        page = backend_of(url).report_html(model).encode()
        (path.write_bytes if path else sys.stdout.buffer.write)(page)
    elif path:
        raise errors.InvalidInputError("Only --html saves to a PATH.")
    else:
        show(backend_of(url).report(model, rho, delta, specificity, sensitivity), as_json)


@app.command()
def versus(
    model: ModelId,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="Another model's id or name.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare two models on the samples that both held out."""

    show(backend_of(url).versus(model, other), as_json)


@app.command()
def columns(
    model: ModelId,
    view: Annotated[str | None, typer.Option(help="Only this view's columns.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's most important columns."""

    show(backend_of(url).columns(model, view, limit), as_json)


@app.command()
def out_of_fold(
    model: ModelId,
    repeat: Annotated[int, typer.Option(help="Which draw of the folds.")] = 1,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print what cross-validation answered for each training row, as CSV."""

    show(backend_of(url).out_of_fold(model, repeat), as_json)


@app.command()
def models(url: Url = None, as_json: AsJson = False) -> None:
    """List the models, newest first."""
    from mklserve.schemas import ModelPage

    found = backend_of(url).models(light=not as_json)
    show(ModelPage(models=found, total=len(found), limit=len(found), offset=0), as_json)


@app.command()
def export(
    model: ModelId, path: Annotated[Path, typer.Argument(metavar="PATH")], url: Url = None
) -> None:
    """Save a model as a file that mklserve.load() opens."""
    backend_of(url).export(model, path)


@app.command()
def delete(model_id: Annotated[str, typer.Argument(metavar="ID")], url: Url = None) -> None:
    """Delete a model, and stop its training."""
    backend_of(url).delete(model_id)


@app.command()
def compare(
    file: File,
    target: Target = None,
    drop: Drop = None,
    splits: Annotated[
        int | None, typer.Option(help="How many random 80/20 splits. Default: 5.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Run only this method. May be repeated.")
    ] = None,
    id_column: IdColumn = None,
    group: Group = None,
    time_column: TimeColumn = None,
    split: Split = None,
    keep: Keep = None,
    as_given: AsGiven = False,
    weight: Weight = None,
    view_files: ViewFiles = None,
    gene_sets: GeneSets = None,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare the defaults and the paper's nine methods on a file."""
    from mklserve.cli import output

    options = options_of(
        spec,
        target=target,
        drop=drop,
        splits=splits,
        methods=method,
        id_column=id_column,
        group_column=group,
        time_column=time_column,
        split=split,
        keep=keep,
        as_given=as_given,
        weight_column=weight,
    )
    with output.progress_bar() as progress:
        comparison = backend_of(url).run_comparison(
            files_of(file, view_files, gene_sets=gene_sets), options, progress
        )
    show(comparison, as_json)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # Windows would write a redirected one in a code page.
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        with opened:
            app(prog_name="mklserve")
    except BrokenPipeError:  # As with `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(_fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 2))
    except errors.MKLServeError as error:
        message = error.notice.worded(REMEDIES) if error.notice else str(error)
        sys.exit(_fail(message, _EXIT_CODES.get(type(error), 1)))


def _fail(message: str, exit_code: int) -> int:
    print("error:", " ".join(message.split()), file=sys.stderr)
    return exit_code
