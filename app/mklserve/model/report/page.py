"""A model's evidence as one HTML page. The dashboard shows the same page inside its own."""

import base64
import re
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from mklserve.data.tables.spelling import cell_text
from mklserve.model.report import figures, replies
from mklserve.model.report.methods import methods_paragraph, threshold_in_use
from mklserve.model.report.mistakes import mistakes
from mklserve.model.state import ModelState
from mklserve.notices import counted
from mklserve.schemas import Model as Listed
from mklserve.schemas.as_csv import csv_lines
from mklserve.sections import accuracy, questions
from mklserve.sections.parts import percent

_TOP_COLUMNS = 15
_MOST_MISTAKES = 200


def render(state: ModelState, listed: Listed | None) -> str:
    report = replies.report(state, rho=1.0, delta=0.05)
    tests = accuracy.measures_of(report)
    lead = tests[0].figures if tests else None
    design = report.cross_validation and report.cross_validation.design
    notes = [*threshold_in_use(state, lead), *report.notes]
    is_listed = state.summary.params.get("kernel_set") in ("given", "paper", "precomputed")
    kernels = questions.kernels(replies.kernel_weights(state)) if is_listed else None
    ranking = replies.column_ranking(state, None, None if state.schema.panel else _TOP_COLUMNS)
    by_part = accuracy.by_group(tests), accuracy.thresholds(lead) if lead else None
    return _template().render(
        title=(listed and listed.name) or f"Model of {state.schema.target}",
        listed=listed,
        state=state,
        report=report,
        fit=state.summary.fit or (listed and listed.fit),
        notices=listed.notices if listed else state.summary.notices,
        lead=lead,
        repeats=design.repeats if design else 1,
        how_good=accuracy.how_good(report.headline, tests, 0.95, notes),
        questions=filter(None, [kernels, *questions.questions(report), questions.columns(ranking)]),
        by_part=filter(None, by_part),
        by_class=lead and accuracy.by_class(lead),
        mistakes=mistakes(state, _MOST_MISTAKES),
        charts=figures.all_charts(state, report, lead),
        methods=methods_paragraph(state, report, listed),
    )


def _chart_style(style: str) -> str:
    """The page's rules for charts, in its light colours. Drawing programs know no variables."""
    colours = dict(reversed(re.findall(r"(--[\w-]+): (#\w+)", style)))
    rules = re.findall(r"(?m)^\.(?:chart (?:text|\.)|c\d).*", style)
    return re.sub(r"var\((--[\w-]+)\)", lambda name: colours[name[1]], " ".join(rules))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mklserve.model.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "percent": percent,
        "counted": counted,
        "cell": cell_text,
        "base64": lambda text: base64.b64encode(text.encode()).decode(),
        "for_xml": lambda text: re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text),
        "csv": lambda rows: "\ufeff" + "".join(csv_lines(rows)),  # The mark makes Excel read UTF-8.
    }
    environment.filters |= filters
    style = (files("mklserve") / "ui" / "base.css").read_text("utf-8")
    environment.globals |= {"style": style, "chart_style": _chart_style(style)}
    return environment.get_template("report.html")
