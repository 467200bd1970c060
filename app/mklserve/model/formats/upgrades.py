"""Conversions from the stored forms of earlier formats. What a format never had stays null."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mklserve.data.columns.detection import names_samples
from mklserve.data.columns.ranges import Ranges
from mklserve.errors import UnreadableModelError
from mklserve.learn.kernels.specs import group_name
from mklserve.model.evaluating.evaluation import from_confusion
from mklserve.model.formats.archive import FORMAT_VERSION, Stored
from mklserve.notices import Notice, as_fields
from mklserve.schemas import Histogram

_SCALARS = ("numeric", "boolean", "date")


def current_model(stored: Stored) -> Stored:
    return _converted(stored, [_model_from_1, _model_from_2, _model_from_3, _from_4])


def current_job(stored: Stored) -> Stored:
    return _converted(stored, [_job_from_1, _job_from_2, _job_from_3, _from_4])


def _converted(stored: Stored, steps: Sequence[Callable[[Stored], Stored]]) -> Stored:
    version: int = stored["format_version"]
    if version > FORMAT_VERSION:
        raise UnreadableModelError(
            f"The file has format {version}, from a newer mklserve; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade mklserve."
        )
    for step in steps[version - 1 :]:
        stored = step(stored)
    return stored


def _uncoded(warnings: Sequence[str]) -> list[Stored]:
    return as_fields(map(Notice.uncoded, warnings))["notices"]


def _from_4(old: Stored) -> Stored:
    """The default of each field that format 5 added gives the answers of format 4."""
    return old


def _model_from_3(old: Stored) -> Stored:
    classifier, evidence, schema = old["classifier"], old["evidence"], old["schema"]
    routed = classifier["router"] or {"calibrations": [], "record": None}
    on_all_views = [list(range(len(classifier["views"]))), classifier["calibration"]]
    router = {
        "calibrations": [on_all_views, *routed["calibrations"]],
        "class_counts": classifier["class_counts"],
        "record": routed["record"],
    }
    assessments = {
        "cross_validation": _assessment_from_3(
            evidence["cross_validation"], evidence["out_of_fold"]
        ),
        "holdout": _assessment_from_3(evidence["holdout"], evidence.get("held_out")),
    }
    ids = (old["provenance"] or {}).get("sample_ids", ()) if schema["id_column"] else ()
    return {
        **old,
        "schema": {
            **_schema_from_3(schema, ids),
            "ranges": _ranges_from_3(schema, old["familiarity"]),
        },
        "classifier": {**classifier, "router": router},
        "evidence": evidence | assessments,
    }


def _schema_from_3(old: Stored, ids: Sequence[Any]) -> Stored:
    joins = old.get("joins", ())
    plan = {
        "table": {name: old[name] for name in ("encoding", "delimiter", "transposed")},
        "view_files": [[n, {"join": j, "transposed": j["file_column"] is None}] for n, j in joins],
        "missing": old["missing"],
        "layer": old.get("layer"),
    }
    return {**old, "plan": plan, "names_samples": names_samples(old["columns"]["names"], ids)}


def _ranges_from_3(schema: Stored, familiarity: Stored | None) -> Stored | None:
    """From the sample of training rows that it kept."""
    if familiarity is None or not isinstance(familiarity["reference"], np.ndarray):
        return None
    columns = schema["columns"]
    used = [p for p, left_out in enumerate(columns["left_out"]) if not left_out]
    scalars = [p for p in used if columns["kinds"][p] in _SCALARS]
    blocks = (block for block in schema.get("measured", ()) if block["kind"] == "counts")
    counts = {position for block in blocks for position in block["columns"]}
    unchecked = [
        i for i, p in enumerate(scalars) if columns["kinds"][p] != "numeric" or p in counts
    ]
    ranges = Ranges.of(familiarity["reference"][:, : len(scalars)], unchecked)
    return {"low": ranges.low, "high": ranges.high} if ranges else None


def _assessment_from_3(figures: Stored | None, rows: Stored | None) -> Stored | None:
    if figures is None:
        return None
    seen = {name: figures.get(name, False) for name in ("seen_by_tuning", "seen_by_training")}
    flags = {**seen, "optimistic": any(seen.values())}
    if rows is None:
        return {"answers": None, **flags, "recorded": figures | flags}
    names, groups = np.unique(rows["groups"] or [], return_inverse=True)
    answers = {
        "kind": "cross-validation",  # Only `recorded` is asked for the design.
        "stratified": True,
        "rows": np.arange(len(rows["labels"])),
        **{name: rows[name] for name in ("labels", "folds", "probabilities")},
        "groups": groups if rows["groups"] else None,
        "scores": rows["probabilities"],
        "taught": np.ones(len(rows["labels"]), dtype=bool),
    }
    named = {"ids": rows["ids"], "group_names": names.tolist()}
    return {"answers": answers, **named, **flags, "recorded": figures | flags}


def _job_from_3(old: Stored) -> Stored:
    """`nested` was false wherever it had been left out."""
    prepared = old["prepared"]
    schema, ids = prepared["schema"], prepared["ids"] if prepared["schema"]["id_column"] else ()
    options = {**prepared["options"], "nested": prepared["options"].get("nested") or None}
    schema = _schema_from_3(schema, ids)
    return {**old, "prepared": {**prepared, "options": options, "schema": schema}}


def _model_from_2(old: Stored) -> Stored:
    summary, origin, evidence = old["summary"], old["provenance"], old["evidence"]
    if origin:
        names = origin["group_names"]
        if evidence["holdout"]:  # The names are its groups too, so only those on record are sure.
            tested, kept = (part or {} for part in (evidence["out_of_fold"], old["familiarity"]))
            codes = () if kept.get("groups") is None else kept["groups"]
            names = sorted({*(tested.get("groups") or ()), *(names[code] for code in codes)})
        origin = {**origin, "trained_groups": names}
    summary = {**summary, "notices": _uncoded(summary["warnings"])}
    if rows := evidence["out_of_fold"]:
        once = {name: rows[name][None] for name in ("folds", "probabilities")}
        evidence = {**evidence, "out_of_fold": rows | once}
    return {**old, "summary": summary, "provenance": origin, "evidence": evidence}


def _job_from_2(old: Stored) -> Stored:
    prepared = old["prepared"]
    ids = prepared["ids"].tolist() if isinstance(prepared["ids"], np.ndarray) else prepared["ids"]
    prepared = {**prepared, "ids": ids, "warnings": _uncoded(prepared["warnings"])}
    return {**old, "prepared": prepared, "comparison": old["contest"]}


def model_of_estimator_1(pickled: Stored) -> Stored:
    """Release 1's estimators held a model's parts as attributes. They are taken out of
    `pickled`."""
    width, kernels = pickled["n_features_in_"], pickled.get("_gram_names", [])
    names = pickled.get("feature_names_in_", [f"x{position}" for position in range(width)])
    column: Stored = {"kind": "numeric", "left_out": None, "missing": 0, "words": []}
    encoder = {
        "columns": [] if kernels else [{**column, "name": str(name)} for name in names],
        "target": "y",
        "target_position": width,
        "named": "feature_names_in_" in pickled,
        **dict.fromkeys(("decimal", "day_first", "missing")),
        "gram_sizes": dict.fromkeys(kernels, width),
    }
    labels = pickled["classes_"].tolist()
    return {
        "format_version": 1,
        "model_id": "",
        "classes": [v if isinstance(v, bool | int | float) else str(v) for v in labels],
        "encoder": encoder,
        **{
            name: pickled.pop(f"_{name}")
            for name in ("expansion", "sharpness", "weights", "evidence")
        },
    }


def _model_from_1(old: Stored) -> Stored:
    expansion, evidence, classes = old["expansion"], old["evidence"], old["classes"]
    families: list[Stored] = [
        {
            **family,
            "lacking": None,
            "scaler": {**family["scaler"], "damper": None, "counts": False},
            "kernels": [_kernel_from_1(k) for k in family["kernels"]],
        }
        for family in expansion["families"]
    ]
    placed = {p: k for f in families for p, k in zip(f["positions"], f["kernels"], strict=True)}
    calibration = {
        "sharpness": np.full(len(classes), old["sharpness"] or 0.0),
        "offsets": np.zeros(len(classes)),
        "own_chances": None,
    }
    theory = ("convergence", "spectra", "margins", "radius_squared", "norm_squared", "q")
    return {
        "classes": classes,
        "schema": _schema_from_1(old["encoder"]),
        "classifier": {
            "expansion": {
                **expansion,
                "families": families,
                "weights": expansion["weights"][None],
                "coefficients": expansion["coefficients"][None],
            },
            "calibration": None if old["sharpness"] is None else calibration,
            "views": list(dict.fromkeys(placed[position]["group"] for position in sorted(placed))),
            **dict.fromkeys(("class_counts", "refits", "router")),
        },
        "familiarity": None,
        "provenance": None,
        "weights": {"model_id": old["model_id"], **old["weights"]},
        "evidence": {
            "theory": {name: evidence[name] for name in theory},
            "tuning": evidence["tuning"],
            **{
                name: _evaluation_from_1(evidence.get(name), classes)
                for name in ("cross_validation", "holdout")
            },
            "notes": [],
            **dict.fromkeys(("column_effects", "out_of_fold")),
        },
        "summary": {"params": {}, "fit": None, "n_rows": len(evidence["margins"]), "warnings": []},
    }


def _kernel_from_1(old: Stored) -> Stored:
    columns = None if old["view"] else old["columns"]
    return {
        **old,
        "terms": None,
        "columns": columns,
        "group": group_name(columns) if columns else old["view"] or "all",
    }


def _evaluation_from_1(old: Stored | None, classes: Sequence[Any]) -> Stored | None:
    if old is None:
        return None
    margins = Histogram(**old["margins"])
    found = from_confusion(
        old["confusion"], old["rows"], classes, old["seen_by_tuning"], old["log_loss"], margins
    )
    # Rows of classes that training lacked were counted, but not put in the matrix.
    n_known = np.count_nonzero(old["confusion"].sum(axis=1))
    share = n_known / (n_known + 1) if old["confusion"].sum() < old["rows"] else 1
    macro = {name: share * getattr(found, name) for name in ("balanced_accuracy", "f1_macro")}
    return {**found.model_dump(), **macro}


def _schema_from_1(old: Stored) -> Stored:
    columns = old["columns"]

    def details(column: Stored) -> Stored:
        own = {
            "numeric": {"decimal": old["decimal"], "excused": column["words"]},
            "date": {"day_first": old["day_first"]},
            "boolean": {},
        }
        return own.get(column["kind"], {"words": column["words"]})

    return {
        "columns": {
            "names": [column["name"] for column in columns],
            "kinds": [column["kind"] for column in columns],
            "left_out": [column["left_out"] for column in columns],
            "missing": np.array([column["missing"] for column in columns], dtype=np.int64),
            "sources": [None] * len(columns),
            "details": {str(position): details(column) for position, column in enumerate(columns)},
        },
        **{name: old[name] for name in ("target", "target_position", "named", "missing")},
        "transposed": False,
        **dict.fromkeys(("delimiter", "encoding", "id_column", "group_column")),
        "grams": [[name, {"size": size, "ids": None}] for name, size in old["gram_sizes"].items()],
        "views": [],
    }


def _job_from_1(old: Stored) -> Stored:
    encoder, rows, n_classes = old["encoder"], old["rows"], len(old["classes"])
    used = [column for column in encoder["columns"] if not column["left_out"]]
    scalars = [column for column in used if column["kind"] in _SCALARS]
    indicators = [column["kind"] == "boolean" for column in scalars]
    indicators += [True for column in scalars if column["missing"]]
    indicators += [
        c["kind"] == "categorical" for c in used if c["kind"] not in _SCALARS for _ in c["words"]
    ]
    is_comparison = "methods" in old
    holdout: Stored | None = None
    if len(labels := old.get("holdout_labels", ())):
        holdout = {
            "features": old["holdout_features"],
            "absent": {},
            "labels": np.where(labels < 0, n_classes, labels),
            "unseen": ["(not in training)"] * bool(np.any(labels < 0)),
            "groups": None,
            "group_names": [],
        }
    samples = {
        **{name: old[name] for name in ("features", "labels", "class_weights")},
        "n_classes": n_classes,
        "indicators": np.array(indicators, dtype=bool),
        **dict.fromkeys(("row_weights", "groups")),
        "absent": {},
        "origins": rows if encoder["gram_sizes"] else None,
    }
    return {
        "prepared": {
            "options": {"params": {"seed": old["seed"]}} if is_comparison else old["options"],
            "schema": _schema_from_1(encoder),
            "classes": old["classes"],
            "samples": samples,
            "ids": rows + 1,
            "group_names": [],
            "holdout": holdout,
            "warnings": [],
        },
        "budget": old["budget"],
        "contest": {name: old[name] for name in ("methods", "splits")} if is_comparison else None,
    }
