"""Spectra, sensors and strings."""

import io

import numpy as np
import pandas as pd
import pytest

import mklserve
from mklserve import MKLClassifier
from mklserve.data.limits import Limits
from mklserve.data.tables.inline import from_columns, from_frame
from mklserve.errors import InvalidInputError
from mklserve.learn.kernels.signals import _FILTERS, fit_transform
from mklserve.service.examples import example_csv
from tests.data.reading import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SENSORS = pd.read_csv(io.StringIO(example_csv("sensors"))).copy()
X, Y = SENSORS.drop(columns="bearing"), SENSORS["bearing"]


def spectra(seed, grid):
    """A faint peak at 1150, on a baseline that varies far more."""
    rng, y, at = np.random.default_rng(seed), np.arange(60) % 2, (grid - 1100) / 100
    values = rng.normal(size=(60, 3)) @ [at**0, at, at**2]
    values += 0.01 * y[:, None] * np.exp(-(((grid - 1150) / 8) ** 2))
    values += rng.normal(0, 5e-4, values.shape)
    return pd.DataFrame(values, columns=[f"nm{each:g}" for each in grid]), y


def test_shapes_are_pooled_convolutions():
    rows = np.random.default_rng(0).normal(size=(5, 40))
    transform = fit_transform("shapes", rows[1:])
    pooled = transform(rows)[0].reshape(*transform.thresholds.shape, 3)
    for number, dilation in enumerate(transform.dilations):
        which, taps = 10 + number % 2, np.zeros(8 * dilation + 1)  # One that reaches the ends.
        taps[::dilation] = np.where(np.isin(range(9), _FILTERS[which]), 2, -1)
        output = np.correlate(rows[0] - rows[0].mean(), taps, "same")
        excess = output - transform.thresholds[0, number, which, 0]
        above = np.flatnonzero(excess > 0)
        expected = len(above) / 40, excess[above].mean(), above.mean() / 40
        assert pooled[0, number, which, 0] == pytest.approx(expected, abs=1e-4)


def test_each_sensor_is_a_view_with_a_verdict_and_a_curve(tmp_path):
    model = MKLClassifier().fit(X[:80].assign(load=np.arange(80) % 7), Y[:80])
    new, report = X[80:].assign(load=3), model.report()
    assert model.score(new, Y[80:]) > 0.8
    assert [view.name for view in report.views if view.verdict == "needed"] == ["vibration"]
    curve = next(each for each in report.signals if each.name == "heat").classes[0]
    assert curve.mean == pytest.approx(X[:80][Y[:80] == "sound"].filter(like="heat").mean())
    assert {column.name for column in model.columns(limit=500).columns} == {*new}
    model.export(tmp_path / "model")
    loaded, some = mklserve.load(tmp_path / "model"), new.filter(like="vibration")
    assert loaded.scores(new) == pytest.approx(model.class_scores(new))
    assert np.mean(loaded.answer(some, allow_absent_views=True).predictions == Y[80:]) > 0.8


def test_an_array_of_sensors_is_the_table():
    cube, quick = X.to_numpy().reshape(-1, 2, 80), {"nested": False}
    scores = [MKLClassifier(**quick).fit(x[:60], Y[:60]).class_scores(x[60:]) for x in (X, cube)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_lists_of_unequal_length(server):
    lengths = np.random.default_rng(0).integers(72, 81, len(X))
    rows = [{"trace": row[:n]} for row, n in zip(X.to_numpy().tolist(), lengths, strict=True)]
    records = [{**row, "y": label} for row, label in zip(rows[:80], Y, strict=False)]
    model = server.train({"records": records, "target": "y", "nested": False})["id"]
    together = server.predict(model, records=rows[80:], scores=True)
    assert np.mean(together["predictions"] == Y[80:]) > 0.8
    short = int(lengths[80:].argmin())
    alone = server.predict(model, records=[rows[80 + short]], scores=True, on_error="skip")
    assert alone["scores"][0] == pytest.approx(together["scores"][short])
    assert "The classes along trace" in server.get(f"/models/{model}/report.html").text


def test_only_a_signals_lists_may_differ_in_length():
    lists = np.random.default_rng(0).normal(size=(120, 4)).tolist()
    lists[3][-1] = None
    assert len(prepared(from_columns({"e": lists, "y": [*Y]}, Limits())).schema.used) == 4
    lists[3].pop()
    with pytest.raises(InvalidInputError, match="differ in length"):
        prepared(from_columns({"e": lists, "y": [*Y]}, Limits()))


def test_a_faint_peak_is_found_also_on_another_grid():
    model = MKLClassifier(nested=False).fit(*spectra(0, np.arange(1100, 1200, 2)))
    assert model.score(*spectra(1, np.arange(1100, 1200, 2))) == 1
    assert model.score(*spectra(1, np.arange(1099.5, 1200))) > 0.9
    with pytest.raises(InvalidInputError, match="must cover 95%"):
        model.predict(spectra(1, np.arange(1130.5, 1200))[0])
    (signal,) = model.report().signals
    assert abs(signal.axis[np.argmax(signal.importance)] - 1150) <= 20


def test_the_whitening_keeps_faint_directions():
    model = MKLClassifier([{"type": "rbf", "metric": "whitened", "width": 16}], nested=False)
    grid = np.arange(1100, 1200, 2)
    assert model.fit(*spectra(0, grid)).score(*spectra(1, grid)) > 0.95


def test_columns_in_no_order_are_no_signal():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 40))).add_prefix("x")
    assert not prepared(from_frame(frame.assign(y=Y))).schema.signals
    assert prepared(from_frame(frame.assign(y=Y)), measurements="signal").schema.signals
    assert not prepared(from_frame(SENSORS), measurements="plain").schema.signals


@pytest.mark.parametrize(
    ("frame", "cause"),
    [(X.iloc[:, :5], "needs at least 10"), (X.iloc[:, :5].assign(a=[*"xyz"] * 40), "no numbers")],
)
def test_a_declared_signal_must_be_one(frame, cause):
    with pytest.raises(InvalidInputError, match=cause):
        prepared(from_frame(frame.assign(y=Y)), target="y", measurements="signal")


def test_peptides_are_read_and_ids_are_not():
    rng = np.random.default_rng(0)
    peptides = ["".join(rng.choice([*"ACDEFGHIL"], rng.integers(5, 12))) for _ in Y]
    frame = pd.DataFrame(
        {
            "tumour": [f"tumour_{row:03}" for row in range(len(Y))],
            "peptide": peptides + np.where(Y == "worn", "KWK", "WKK").astype(object),
        }
    )
    model = MKLClassifier(nested=False).fit(frame[:80], Y[:80])
    assert model.score(frame[80:], Y[80:]) > 0.9
    assert model.model_.state.schema.columns[0].left_out == "identifier"
