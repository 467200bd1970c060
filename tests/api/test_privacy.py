"""No reply to the predict key holds a training row's id, group or cell."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import mklserve
from mklserve.notices import WORDINGS

N = 120
RNG = np.random.default_rng(0)
LABELS = np.arange(N) % 2
# Every word has "secret" in it, and every number ends in 4817.
TRAINING = pd.DataFrame(
    {
        "sample_id": [f"secret{row}" for row in range(N)],
        "patient": [f"secret patient {row // 2}" for row in range(N)],
        "doctor": np.where(LABELS ^ (RNG.random(N) < 0.1), "Ann Secret", "Bob Secret"),
        "ward_id": [f"secret{ward}" for ward in RNG.integers(12, size=N)],
        "level": [f"{level}.4817" for level in RNG.integers(60, 90, N) + 25 * LABELS],
        "dose": ["secret dose", *(f"{dose}.4817" for dose in RNG.integers(5, 30, N - 1))],
        "smoker": RNG.random(N) < 0.5,
        "note": [" ".join(f"secret{w}" for w in RNG.choice([*"abcdefgh"], 9)) for _ in range(N)],
    }
)
SOUND = {"doctor": "Cy", "ward_id": "w", "level": 87, "dose": 9, "smoker": True, "note": "a b c"}
CELLS = (None, "other", "#DIV/0!", -999, 1, 130, 9e4, 1e200, "1,234", [1], True)


def requests():
    yield from (
        {"records": [{k: v for k, v in SOUND.items() if k != lacking}]} for lacking in SOUND
    )
    yield from ({"X": [[1] * width]} for width in (3, 8))
    yield {"records": [dict.fromkeys(SOUND)]}
    for rows in (1, 12):
        for column in SOUND:
            yield from ({"records": [{**SOUND, "doctor": None, column: c}] * rows} for c in CELLS)


def test_no_message_names_a_training_cell(server):
    records = TRAINING.assign(label=LABELS).to_dict("records")
    model = server.train({"records": records, "target": "label", "nested": False})["id"]
    modes = ({}, {"out_of_range": "missing", "on_error": "skip"}, {"out_of_range": "answer"})
    asked = {"model_id": model, "explain": 5, "coverage": 0.9}
    replies = [
        server.post("/predict", json=asked | each | mode).text
        for each in requests()
        for mode in modes
    ]
    replies.append(server.get(f"/v2/models/{model}").text)
    assert [text for text in replies if re.search(r"(?i)secret|\d\d\.4817\b", text)] == []
    # So that a new message of screening cannot go untried. The rest need many columns, or views.
    source = Path(mklserve.__file__).parent / "model/predicting/screening.py"
    codes = {code for code in WORDINGS if f'"{code}"' in source.read_text()}
    untried = {code for code in codes if not any(f'"{code}"' in text for text in replies)}
    assert untried == {
        "cohort_differs",
        "counts_without_totals",
        "few_reads",
        "looks_logged",
        "looks_unlogged",
        "views_filled",
    }
