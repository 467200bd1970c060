"""The computation of a job, from its stored inputs to its outcome. It touches no database."""

from scipy import sparse

from mklserve.data.encoder import Encoder
from mklserve.errors import UnavailableError
from mklserve.learn.evidence import accuracy, evaluation
from mklserve.learn.layout import Layout
from mklserve.learn.plan import make_plan
from mklserve.learn.samples import Samples
from mklserve.learn.train import Progress, train
from mklserve.matrices import unpack_matrix
from mklserve.options import LearningOptions
from mklserve.service.layout import layout_of
from mklserve.service.outcome import Outcome, folder_of, input_path
from mklserve.store import formats
from mklserve.store.files import DamagedFileError, Files
from mklserve.store.formats import State


def execute_stored(
    kind: str, job_id: str, attempt: str, checksum: str, files: Files, progress: Progress
) -> Outcome:
    try:
        with files.read(input_path(job_id), checksum) as file:
            inputs = formats.load(file)
    except DamagedFileError as error:
        raise UnavailableError(
            f"The job's input file {error}. The API and its workers must share their storage."
        ) from None
    return execute(kind, inputs, job_id, attempt, files, progress)


def execute(
    kind: str, inputs: State, job_id: str, attempt: str, files: Files, progress: Progress
) -> Outcome:
    encoder, features = Encoder.from_state(inputs["encoder"]), unpack_matrix(inputs["features"])
    layout = layout_of(encoder, inputs["rows"], sparse.issparse(features))
    samples = Samples(
        features,
        inputs["labels"],
        len(inputs["classes"]),
        layout.indicators,
        inputs["class_weights"],
    )
    if kind == "comparison":
        return _compare(samples, layout, inputs, progress)

    trained = train(
        samples, make_plan(LearningOptions(**inputs["options"]), layout), inputs["budget"], progress
    )
    evidence = dict(trained.evidence)
    if len(inputs["holdout_labels"]):
        scores = trained.expansion.scores(unpack_matrix(inputs["holdout_features"]))
        evidence["holdout"] = evaluation(
            scores, inputs["holdout_labels"], trained.sharpness, seen_by_tuning=False
        )
    state = {
        "model_id": job_id,
        "classes": inputs["classes"],
        "encoder": inputs["encoder"],
        "expansion": trained.expansion.to_state(),
        "sharpness": trained.sharpness,
        "weights": trained.weights,
        "evidence": evidence,
    }
    summary = {
        "algorithm": trained.algorithm,
        "params": trained.params,
        "fit": trained.fit,
        "warnings": trained.warnings,
        "cv_accuracy": evidence["cross_validation"] and accuracy(evidence["cross_validation"]),
        "holdout_accuracy": evidence.get("holdout") and accuracy(evidence["holdout"]),
    }
    # A name of its own for each attempt: a paused worker must not overwrite its successor's file.
    path = f"{folder_of(job_id)}/{attempt}.joblib"
    return Outcome(summary, path, files.write(path, formats.dump(state)))


def _compare(samples: Samples, layout: Layout, inputs: State, progress: Progress) -> Outcome:
    from mklserve.learn.comparison import (
        compare,
    )  # Imports scikit-learn, which training does without.

    results = compare(
        samples,
        layout,
        inputs["methods"],
        inputs["splits"],
        inputs["seed"],
        inputs["budget"],
        progress,
    )
    return Outcome({"results": results})
