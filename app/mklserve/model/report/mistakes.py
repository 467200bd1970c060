"""The samples that cross-validation got wrong."""

from dataclasses import dataclass

import numpy as np

from mklserve.model.state import ModelState
from mklserve.schemas import ClassLabel


@dataclass(frozen=True)
class Mistake:
    id: object
    group: str | None
    label: ClassLabel
    prediction: ClassLabel
    confidence: float


def mistakes(state: ModelState, most: int) -> tuple[list[Mistake], int] | None:
    """Those of the first draw of folds, and how many there are. The surest come first, since those
    are the likeliest to be mislabelled."""
    if (tested := state.evidence.cross_validation) is None or tested.answers is None:
        return None
    predicted, labels = tested.choices[0], tested.answers.labels
    confidence = tested.answers.ranking[0, np.arange(len(labels)), predicted]
    wrong = np.flatnonzero(predicted != labels)
    listed = [
        Mistake(
            tested.ids[row],
            tested.group_of(row),
            state.classes[labels[row]],
            state.classes[predicted[row]],
            confidence[row],
        )
        for row in wrong[np.argsort(-confidence[wrong], kind="stable")][:most].tolist()
    ]
    return listed, len(wrong)
