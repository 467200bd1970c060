"""A model's evidence as one HTML page. The dashboard shows the same page inside its own."""

import base64
import re
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from mklserve.data.tables.spelling import cell_text
from mklserve.learn.evaluation.views import NEGLIGIBLE
from mklserve.model.report import figures, findings, replies
from mklserve.model.report.methods import methods_paragraph
from mklserve.model.state import ModelState
from mklserve.notices import counted
from mklserve.schemas import Model as Listed
from mklserve.schemas.as_csv import csv_lines

_TOP_COLUMNS = 15
_MOST_MISTAKES = 200


def render(state: ModelState, listed: Listed | None) -> str:
    report = replies.report(state, rho=1.0, delta=0.05)
    evaluations = findings.evaluations(report)
    lead = evaluations[0] if evaluations else None
    return _template().render(
        title=(listed and listed.name) or f"Model of {state.schema.target}",
        listed=listed,
        state=state,
        report=report,
        fit=state.summary.fit or (listed and listed.fit),
        notices=listed.notices if listed else state.summary.notices,
        evaluations=evaluations,
        lead=lead,
        views=sorted(report.views, key=lambda view: (-(view.importance or 0), -view.weight))
        if len(report.views) > 1
        else [],
        technical=("zeta_lowered", "beta_lowered", "kernels_zero"),
        negligible=NEGLIGIBLE,
        columns=replies.column_ranking(state, None, None if state.schema.panel else _TOP_COLUMNS),
        mistakes=findings.mistakes(state, _MOST_MISTAKES),
        charts=figures.all_charts(state, report, lead.found if lead else None),
        methods=methods_paragraph(state, report, listed),
    )


def _points(share: float, digits: int = 1) -> str:
    return f"{round(100 * share, digits) + 0.0:.{digits}f}".replace("-", "−")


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
        "percent": lambda share: "–" if share is None else f"{_points(share)}%",
        "points": _points,
        "area": lambda auc: "–" if auc is None else f"{auc:.3f}".replace("-", "−"),
        "counted": counted,
        "cell": cell_text,
        "base64": lambda text: base64.b64encode(text.encode()).decode(),
        "csv": lambda rows: "\ufeff" + "".join(csv_lines(rows)),  # The mark makes Excel read UTF-8.
    }
    environment.filters |= filters
    style = (files("mklserve") / "ui" / "base.css").read_text("utf-8")
    environment.globals |= {"style": style, "chart_style": _chart_style(style)}
    return environment.get_template("report.html")
