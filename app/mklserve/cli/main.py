"""The commands. Results go to standard output and everything else to standard error."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mklserve import __version__, errors

if TYPE_CHECKING:
    from mklserve.cli.backend import Backend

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

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, xlsx, Parquet, LIBSVM, ARFF, JSON or npz.")
]
ModelId = Annotated[str, typer.Argument(metavar="MODEL", help="A model's id or name.")]
Url = Annotated[
    str | None, typer.Option(help="A server to use, in place of the local data folder.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Target = Annotated[
    str | None, typer.Option(metavar="COL", help="The label column. Default: detected.")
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
) -> None:
    """Run the API, the dashboard and a worker."""
    from mklserve.cli.processes import serve

    serve(host, port, with_worker=not no_worker)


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
    name: Annotated[str | None, typer.Option(help="A name to predict by.")] = None,
    view: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COLS", help="A view, such as rna='rna_*'. May be repeated."),
    ] = None,
    drop: Drop = None,
    algorithm: Annotated[
        str | None,
        typer.Option(help="conv-mkl, smsd-mkl, ufo-mkl, l1-mkl or l2-mkl. Default: auto."),
    ] = None,
    holdout: Annotated[
        str | None, typer.Option(help="A fraction of the rows, or a second file, to test on.")
    ] = None,
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Bound the search.")
    ] = None,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on a file."""
    from mklserve.cli import output

    fraction = _number(holdout)
    options = _options(
        spec,
        target=target,
        name=name,
        views=_views(view),
        drop=drop,
        algorithm=algorithm,
        holdout=fraction,
        time_budget=time_budget,
    )
    second_file = Path(holdout) if holdout and fraction is None else None
    with output.progress_bar() as progress:
        model = _backend(url).train(file, second_file, options, progress)
    output.warn(model.warnings)
    output.show(model, as_json)


@app.command()
def predict(
    model: ModelId,
    file: File,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    scores: Annotated[bool, typer.Option("--scores", help="Add each class's score.")] = False,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a file, as CSV."""
    from mklserve.cli import output

    prediction = _backend(url).predict(
        model, file, _options(spec, probabilities=probabilities, scores=scores)
    )
    output.warn(prediction.warnings)
    output.show(prediction, as_json)


@app.command()
def weights(model: ModelId, url: Url = None, as_json: AsJson = False) -> None:
    """Show a model's weights by view and by kernel."""
    from mklserve.cli import output

    output.show(_backend(url).kernel_weights(model), as_json)


@app.command()
def report(
    model: ModelId,
    rho: Annotated[
        float, typer.Option(min=1e-9, max=1e9, help="The margin of the margin bound.")
    ] = 1.0,
    delta: Annotated[float, typer.Option(min=1e-12, max=0.999, help="1 - the confidence.")] = 0.05,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's accuracy, errors and bounds."""
    from mklserve.cli import output

    output.show(_backend(url).report(model, rho, delta), as_json)


@app.command()
def models(url: Url = None, as_json: AsJson = False) -> None:
    """List the models, newest first."""
    from mklserve.cli import output
    from mklserve.schemas import ModelPage

    found = _backend(url).models()
    output.show(ModelPage(models=found, total=len(found), limit=len(found), offset=0), as_json)


@app.command()
def export(
    model: ModelId, path: Annotated[Path, typer.Argument(metavar="PATH")], url: Url = None
) -> None:
    """Save a model as a file that mklserve.load() opens."""
    _backend(url).export(model, path)


@app.command()
def delete(model_id: Annotated[str, typer.Argument(metavar="ID")], url: Url = None) -> None:
    """Delete a model, and stop its training."""
    _backend(url).delete(model_id)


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
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare the defaults and the paper's nine methods on a file."""
    from mklserve.cli import output

    options = _options(spec, target=target, drop=drop, splits=splits, methods=method)
    with output.progress_bar() as progress:
        comparison = _backend(url).compare(file, options, progress)
    output.warn(comparison.warnings)
    output.show(comparison, as_json)


def _backend(url: str | None) -> "Backend":
    if url:
        from mklserve.cli.backend import Remote

        return Remote(url)
    from mklserve.cli.local import Local

    return Local()


def _number(text: str | None) -> float | None:
    try:
        return float(text[:-1]) / 100 if text and text.endswith("%") else float(text or "")
    except ValueError:
        return None


def _views(given: list[str] | None) -> dict[str, list[str]]:
    views: dict[str, list[str]] = {}
    for view in given or []:
        name, equals, columns = view.partition("=")
        if not equals:
            raise errors.InvalidInputError(
                f"--view takes NAME=COLUMNS, such as rna='rna_*', not {view!r}."
            )
        views.setdefault(name, []).extend(columns.split(","))
    return views


def _options(spec: str | None, **flags: Any) -> dict[str, Any]:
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


def main() -> None:
    try:
        app(prog_name="mklserve")
    except (
        BrokenPipeError
    ):  # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(_fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 2))
    except errors.MKLServeError as error:
        sys.exit(_fail(str(error), _EXIT_CODES.get(type(error), 1)))


def _fail(message: str, exit_code: int) -> int:
    print("error:", " ".join(message.split()), file=sys.stderr)
    return exit_code
