"""A program written against a release keeps working: each release's surface is part of today's."""

import copy
import json
import re
from pathlib import Path

import pytest

from tests.releases.surface import surface

PINS = sorted((Path(__file__).parents[1] / "fixtures").glob("release-*/surface.json"))
# The defaults that have changed, each with its upgrade step in CHANGELOG.md.
ANNOUNCED = r"(: |--|/)nested(/default| lost .*)?$|/promote/default$"
PROSE = ("description", "summary", "title", "examples", "tags", "info")


@pytest.fixture(scope="module")
def today():
    return surface()


@pytest.fixture(params=PINS, ids=lambda path: path.parent.name)
def released(request):
    return json.loads(request.param.read_text())


def is_kept(default, now):
    """A default that is a set of options may gain more of them."""
    options, more = ({*re.findall(r"\w+=[^,()]*", text or "")} for text in (default, now))
    return default in (None, now) or set() < options <= more


def call_breaks(old, new):
    """Parameters keep their names, places and defaults; a new one is optional."""
    positional = [p for p in old if p[1].startswith("POSITIONAL")]
    moved = [p[0] for p, q in zip(positional, new, strict=False) if p[:2] != q[:2]]
    now = {name: default for name, _, default in new}
    changed = [name for name, _, was in old if name not in now or not is_kept(was, now[name])]
    required = [
        name
        for name, kind, default in new
        if default is None and "VAR" not in kind and name not in [p[0] for p in old]
    ]
    return moved + changed + required


def python_breaks(old, new):
    for name, was in old.items():
        now = new.get(name)
        if now is None:
            yield name
            continue
        for member, call in was.get("calls", {}).items():
            found = now["calls"].get(member)
            lost = ["gone"] if found is None else call_breaks(call, found)
            yield from (f"{name}.{member}: {what}" for what in lost)
        if was.get("code") != now.get("code") or set(was.get("bases", [])) - {
            *now.get("bases", [])
        }:
            yield name


def field_breaks(old, new):
    old, new = old or {}, new or {}
    lost = [
        name for name, default in old.items() if name not in new or default not in (None, new[name])
    ]
    return lost + [name for name, default in new.items() if default is None and name not in old]


def setting_breaks(old, new):
    """A limit may rise."""
    limits = [n for n in old if n.startswith("max_") and n in new and old[n] != new[n]]
    return field_breaks(old | {n: new[n] for n in limits if float(new[n]) > float(old[n])}, new)


def command_breaks(old, new):
    for name, parameters in old.items():
        now = new.get(name, [])
        for flags, required, default in parameters:
            if flags and not any(
                set(flags) <= set(f) and (r, d) == (required, default) for f, r, d in now
            ):
                yield f"{name} {flags[0]}"
        places = [sum(not flags for flags, _, _ in found) for found in (parameters, now)]
        needed = [sum(required for _, required, _ in found) for found in (parameters, now)]
        if name not in new or places[1] < places[0] or needed[1] > needed[0]:
            yield name


def openapi_breaks(old, new):
    def renamed(was, now, where):
        names = (ref.rpartition("/")[2] for ref in (was, now))
        schemas = (
            d["components"]["schemas"].get(n) for d, n in zip((old, new), names, strict=True)
        )
        return part_breaks(*schemas, where, renamed)

    return part_breaks(old, new, "", renamed)


def part_breaks(old, new, where, renamed):
    """What the old document says, the new one says too, and it requires nothing more."""
    if where.endswith("/$ref") and old != new:
        yield from renamed(old, new, f"{where}/")
    elif isinstance(old, dict) and "anyOf" not in old and isinstance(new, dict) and "anyOf" in new:
        shared = {key: value for key, value in new.items() if key != "anyOf"}
        yield from part_breaks([old], [shared | each for each in new["anyOf"]], where, renamed)
    elif isinstance(old, dict) and isinstance(new, dict):
        is_names = where.endswith("/properties")
        if not is_names and isinstance(required := new.get("required"), list):
            yield from (
                f"{where} requires {n}" for n in required if n not in old.get("required", [])
            )
        for key, value in old.items():
            if is_names or not (key in PROSE or (key == "required" and isinstance(value, list))):
                yield from part_breaks(value, new.get(key, "gone"), f"{where}/{key}", renamed)
    elif isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(part_breaks(item, other, where, renamed)) for other in new):
                yield f"{where} lost {item}"
    elif old != new:
        yield where


CHECKS = {
    "python": python_breaks,
    "commands": command_breaks,
    "settings": setting_breaks,
    "openapi": openapi_breaks,
}


def unannounced(breaks):
    return [each for each in breaks if not re.search(ANNOUNCED, each)]


@pytest.mark.parametrize("part", CHECKS)
def test_nothing_released_has_changed(released, today, part):
    assert unannounced(CHECKS[part](released[part], today[part])) == []


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("python", lambda p: p.pop("load")),
        ("python", lambda p: p["Client"]["calls"]["train"].reverse()),
        ("python", lambda p: p["ConvMKL"]["calls"][""].append(["new", "KEYWORD_ONLY", None])),
        ("commands", lambda p: p["train"].pop(1)),
        ("settings", lambda p: p.pop("max_rows")),
        ("settings", lambda p: p.update(max_rows="10")),
        ("openapi", lambda p: p["paths"].pop("/health")),
        ("openapi", lambda p: p["components"]["schemas"]["Model"]["properties"].pop("fit")),
        ("openapi", lambda p: p["components"]["schemas"]["PredictRequest"]["required"].append("X")),
    ],
)
def test_a_break_would_be_noticed(released, part, damage):
    changed = copy.deepcopy(released[part])
    damage(changed)
    assert unannounced(CHECKS[part](released[part], changed))


def test_every_schema_that_is_referred_to_is_there(today):
    referred = re.findall(r"#/components/schemas/([\w-]+)", json.dumps(today["openapi"]))
    assert {*referred} <= {*today["openapi"]["components"]["schemas"]}
