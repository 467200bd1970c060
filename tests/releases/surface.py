"""Everything that a program can depend on, as plain values.

To pin a release: python -m tests.releases.surface > tests/fixtures/release-N/surface.json
"""

import inspect
import json
import re
import tempfile
from contextlib import closing
from pathlib import Path

import typer

import mklserve
from mklserve import errors
from mklserve.api.server import create_app
from mklserve.cli.main import app
from mklserve.service.context import Context
from mklserve.settings import Settings

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


def signature(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def fields(model):
    return {
        name: None if field.is_required() else repr(field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
    }


def described(thing):
    """With those of its members that the manual names."""
    if not inspect.isclass(thing):
        return {"calls": {"": signature(thing)}}
    if issubclass(thing, Exception):
        return {"code": thing.code, "bases": [base.__name__ for base in thing.__mro__]}
    members = {
        name: member
        for name, member in inspect.getmembers(thing, callable)
        if re.search(rf"[`.]{name}\b", MANUAL) and member.__module__.startswith("mklserve")
    }
    return {"calls": {name: signature(call) for name, call in {"": thing, **members}.items()}}


def python_names():
    found = {name: getattr(mklserve, name) for name in mklserve.__all__}
    for name, kind in inspect.getmembers(errors, inspect.isclass):
        if f"`{name}`" in MANUAL:
            found[f"mklserve.errors.{name}"] = kind
    return {name: described(thing) for name, thing in found.items()}


def commands():
    return {
        name: [
            [p.opts if p.param_type_name == "option" else "", p.required, repr(p.default)]
            for p in command.params
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def openapi():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Context(Settings(data_dir=folder))) as context,
    ):
        return create_app(context).openapi()


def surface():
    parts = {
        "python": python_names(),
        "commands": commands(),
        "settings": fields(Settings),
        "openapi": openapi(),
    }
    return json.loads(json.dumps(parts))


if __name__ == "__main__":
    print(json.dumps(surface(), sort_keys=False, separators=(",", ":")))
