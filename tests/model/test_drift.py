"""Drift is found where it is, and seldom where it is not."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mklserve import ConvMKL, MKLClassifier
from mklserve.data.tables.inline import from_frame
from mklserve.learn.evidence.shifts import RowShares, distributions_differ, shares_differ
from mklserve.model.evaluating.drift import drift_of
from mklserve.options import PredictOptions
from mklserve.service.tally import OTHER, Tally
from tests.model.studies import mixed_frame

QUICK = {"algorithm": "conv-mkl", "kernels": [{"type": "rbf"}], "alpha": 0.01}


def rows(rng, count):
    frame = pd.DataFrame(rng.normal(size=(count, 12))).add_prefix("c")
    frame["skewed"] = rng.lognormal(sigma=2, size=count)
    frame["rare"] = rng.exponential(size=count) * (rng.random(count) < 0.1)
    frame["patchy"] = np.where(rng.random(count) < 0.3, np.nan, rng.integers(4, size=count))
    frame["town"] = [f"town {n}" for n in rng.geometric(0.15, count)]
    frame["plan"] = rng.choice(["basic", "plus"], count)
    return frame


def answer(model, frame):
    return model.respond(from_frame(frame), PredictOptions(out_of_range="answer"))


@pytest.fixture(scope="module")
def model():
    frame = rows(np.random.default_rng(0), 800)
    return MKLClassifier(**QUICK).fit(frame, frame["c0"] > 0).model_


def test_rows_like_those_of_training_seldom_raise_an_alarm(model):
    rng = np.random.default_rng(1)
    assert sum(drift_of(answer(model, rows(rng, 200))).drifted for _ in range(60)) <= 3


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("c5", lambda cells: cells + 1),
        ("skewed", lambda cells: cells * 10),
        ("rare", lambda cells: cells * 1000),
        ("c7", lambda cells: cells * np.nan),
        ("plan", lambda cells: cells.where(cells.index < 0)),
        ("plan", lambda cells: cells.where(cells.index % 10 > 0, "gold")),
        ("plan", lambda cells: cells.where(cells.index % 4 == 0, "plus")),
    ],
)
def test_the_column_that_moved_comes_first_and_alone(model, column, change):
    frame = rows(np.random.default_rng(2), 200)
    found = drift_of(answer(model, frame.assign(**{column: change(frame[column])})))
    assert found.drifted
    assert [c.name for c in found.columns if c.drifted] == [column] == [found.columns[0].name]


def test_the_mix_of_classes_and_the_unfamiliar_rows_are_reported(model):
    frame = rows(np.random.default_rng(3), 200)
    found = drift_of(answer(model, frame.assign(c0=frame["c0"].abs() + 1, c1=frame["c1"] * 100)))
    assert found.unfamiliar_share > 0.8
    assert found.classes[1].training == pytest.approx(0.5, abs=0.05)
    assert drift_of(answer(model, frame.assign(c0=2.0))).classes[1].predicted > 0.9


def test_new_subjects_are_no_drift():
    rng = np.random.default_rng(0)

    def subjects(count):
        values = np.repeat(rng.normal(size=(count, 8)), 20, axis=0)
        return pd.DataFrame(values + rng.normal(size=values.shape) / 3).add_prefix("c")

    frame = subjects(40)
    model = MKLClassifier(**QUICK).fit(frame, frame["c0"] > 0, groups=np.arange(800) // 20).model_
    assert sum(drift_of(answer(model, subjects(10))).drifted for _ in range(40)) <= 2
    assert drift_of(answer(model, subjects(20) * 10 + 50)).drifted


def test_the_statistics_are_scipys():
    rng, whole = np.random.default_rng(0), RowShares(np.ones(1), np.ones(1))
    old, new = rng.integers(6, size=(80, 1)) * 1.0, rng.integers(2, 9, size=(50, 1)) * 1.0
    with_gaps = np.vstack([old, [[np.nan]] * 9])
    expected = stats.ks_2samp(old[:, 0], new[:, 0]).statistic
    assert distributions_differ(with_gaps, new, whole).gaps[0] == pytest.approx(expected)
    exact = stats.fisher_exact([[12, 38], [5, 75]], "greater").pvalue
    found = shares_differ(np.array([5]), 80, np.array([12]), 50, whole)
    assert found.p_values[0] == pytest.approx(2 * exact)


def test_the_tally_of_predictions_has_a_bounded_number_of_series(model):
    tally, one = Tally(), answer(model, rows(np.random.default_rng(0), 1))
    for number in range(300):
        tally.add(f"name {number}", one)
    counts = {name: count for name, _, count in tally.counts("predictions")}
    assert (len(counts), counts[OTHER]) == (101, 200)


def test_a_wrong_unit_outranks_a_later_date_and_both_ranges_are_given():
    frame = mixed_frame(120)
    model = (
        ConvMKL([{"type": "rbf"}], alpha=0.01)
        .fit(frame.drop(columns="label"), frame["label"])
        .model_
    )
    new = frame.assign(seen="2025-06-01", size=frame["size"] * 1000)
    first, second = drift_of(
        model.respond(model.table_of(new), PredictOptions(out_of_range="answer"))
    ).columns[:2]
    assert (first.name, second.name, second.new_range) == ("size", "seen", ("2025-06-01",) * 2)
    assert first.training_range == pytest.approx(frame["size"].quantile([0.05, 0.95]), abs=0.1)
    assert first.new_range == pytest.approx(np.multiply(first.training_range, 1000))
