"""The commands for a model's life after training."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from mklserve.cli.arguments import (
    FORMATS_HELP,
    AllowAbsentViews,
    AsJson,
    File,
    Group,
    ModelId,
    NewName,
    OutOfRange,
    Promote,
    SkipErrors,
    Spec,
    Target,
    Url,
    ViewFiles,
    backend_of,
    files_of,
    opened,
    options_of,
    show,
)

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("import")
def import_model(
    path: Annotated[Path, typer.Argument(metavar="PATH")],
    name: NewName = None,
    promote: Promote = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Serve an exported model."""

    options = options_of(None, promote=promote)
    show(backend_of(url).import_model(path, name, **options), as_json)


@app.command()
def evaluate(
    model: ModelId,
    file: File,
    target: Target = None,
    group: Group = None,
    view_files: ViewFiles = None,
    skip_errors: SkipErrors = False,
    out_of_range: OutOfRange = None,
    allow_absent_views: AllowAbsentViews = False,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Test a model on labelled rows."""

    options = options_of(
        spec,
        target=target,
        group_column=group,
        out_of_range=out_of_range,
        on_error=skip_errors and "skip",
        allow_absent_views=allow_absent_views,
    )
    show(backend_of(url).evaluate(model, **files_of(file, view_files), **options), as_json)


@app.command()
def drift(
    model: ModelId,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=FORMATS_HELP)] = None,
    view_files: ViewFiles = None,
    skip_errors: SkipErrors = False,
    allow_absent_views: AllowAbsentViews = False,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show whether rows differ from those that a model was trained on."""

    options = options_of(
        spec, on_error=skip_errors and "skip", allow_absent_views=allow_absent_views
    )
    show(backend_of(url).drift(model, **files_of(file, view_files), **options), as_json)


@app.command()
def adapt(
    model: ModelId,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=FORMATS_HELP)] = None,
    view_files: ViewFiles = None,
    name: NewName = None,
    spec: Spec = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a model that reads the scale of another cohort."""

    options = options_of(spec, name=name)
    show(backend_of(url).adapt(model, **files_of(file, view_files), **options), as_json)


@app.command()
def names(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List what the names stand for, or show the history of one."""
    from mklserve.schemas import NamePage

    if name is not None:
        return show(backend_of(url).name(name), as_json)
    found = backend_of(url).names()
    return show(NamePage(names=found, total=len(found), limit=len(found), offset=0), as_json)


@app.command()
def pin(
    name: Name,
    model_id: Annotated[str, typer.Argument(metavar="ID")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a name stand for one model, whatever is trained later."""

    show(backend_of(url).pin(name, model_id), as_json)


@app.command()
def unpin(name: Name, url: Url = None) -> None:
    """Let a name stand for its newest promoted model again."""
    backend_of(url).unpin(name)


@app.command()
def rollback(
    name: Name,
    to: Annotated[
        str | None, typer.Option(metavar="ID", help="Fail unless it is this model.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Pin the model that a name stood for before."""

    show(backend_of(url).rollback(name, to), as_json)


@app.command()
def sweep(
    remove: Annotated[bool, typer.Option("--remove", help="Remove them too.")] = False,
) -> None:
    """List old folders in the storage that the database knows nothing of."""
    from mklserve.service import sweeping
    from mklserve.service.context import Context
    from mklserve.settings import load_settings

    context = opened.enter_context(closing(Context(load_settings())))
    sweeping.sweep(context)
    for area, item_id in sweeping.unlisted_folders(context):
        print(f"{area}/{item_id}")
        if remove:
            sweeping.tidy(context, area, item_id)
