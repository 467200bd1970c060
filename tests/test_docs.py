"""Stale docs fail: their examples run, and they name every setting, command, route and field."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import typer

from mklserve import errors, options, schemas
from mklserve.cli.main import app
from mklserve.notices import WORDINGS
from mklserve.settings import Settings
from tests.harness import environment, require

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["README.md", "docs/quickstart.md", "docs/tutorial.md", "docs/python.md"]
)
def test_the_examples_run(page, site):
    """Blocks marked bash or python are run. Those marked sh install or start something."""
    server = site.server()
    text = (ROOT / page).read_text().replace("localhost:8000", server.url.removeprefix("http://"))
    text = text.replace("source .venv/bin/activate\n", "")  # It is on the PATH here.
    blocks = re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    strict = 'set -eo pipefail; curl() { command curl --fail-with-body "$@"; }'
    for language, program in (("bash", ["bash", "-c"]), ("python", [sys.executable, "-c"])):
        code = "\n".join(
            [strict * (language == "bash"), *(code for kind, code in blocks if kind == language)]
        )
        env = environment(PATH=path, MPLBACKEND="agg", **site.settings)
        run = subprocess.run(
            [*program, code], cwd=site.folder, env=env, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout + run.stderr
    assert {model["status"] for model in server.get("/models").json()["models"]} == {"ready"}


@pytest.mark.slow
def test_the_way_in_from_r(server, tmp_path):
    program = require(shutil.which("Rscript"), "R is not installed")
    found = subprocess.run([program, "-e", "library(httr); library(jsonlite)"], capture_output=True)
    require(not found.returncode, "R lacks httr or jsonlite")
    (code,) = re.findall(r"```r\n(.*?)```", (ROOT / "docs/r.md").read_text(), re.DOTALL)
    (tmp_path / "example.R").write_text(code.replace("http://localhost:8000", server.url))
    run = subprocess.run([program, tmp_path / "example.R"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert re.search(r"petal +needed", run.stdout)


def test_the_documented_settings_are_the_real_ones():
    assert set(re.findall(r"MKLSERVE_([A-Z_]+)", MANUAL)) == {
        name.upper() for name in Settings.model_fields
    }


def test_every_command_and_flag_is_documented():
    page = (ROOT / "docs/cli.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"mklserve {name}" in page
        flags = [
            flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")
        ]
        assert {*flags} <= {*re.findall(r"--[a-z-]+", page)}


def test_every_route_field_and_error_is_documented(server):
    routes = [
        re.sub(r"\{\w+_id\}", "{id}", path) for path in server.get("/openapi.json").json()["paths"]
    ]
    documented = re.findall(r"`(?:[A-Z]+ )?(/[^`? ]*)`", MANUAL)
    assert [route for route in routes if route not in documented] == []
    requests = (
        schemas.TrainRequest,
        schemas.PredictRequest,
        schemas.CompareRequest,
        schemas.EvaluateRequest,
        options.KernelSpec,
        options.Params,
        options.ReadOptions,
    )
    names = [name for request in requests for name in request.model_fields]
    names += [
        *WORDINGS,
        *get_args(options.KernelTypeName),
        *(kind.code for kind in errors.MKLServeError.__subclasses__()),
    ]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
            ]
