"""New rows get the right answer, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest

import mklserve
from mklserve import MKLClassifier
from mklserve.errors import InvalidInputError
from mklserve.model.predicting import reading
from mklserve.schemas.as_csv import prediction_csv
from tests.data.reading import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def clinic(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n_rows) < 0.5
    frame = pd.DataFrame(
        {
            "glucose": rng.normal(95 + 40 * ill, 12).round(1),
            "height": rng.normal(170, 9, n_rows).round(1),
            "year": rng.integers(2010, 2020, n_rows),
            "box": np.where(rng.random(n_rows) < 0.1 + 0.8 * ill, "Checked", "Unchecked"),
        }
    )
    return frame, np.where(ill, "ill", "well")


NEW, TRUTH = clinic(60, seed=1)


@pytest.fixture(scope="module")
def model():
    """Linear, so that it is known which way a huge value pulls."""
    return MKLClassifier(kernels=[{"type": "linear"}], nested=False).fit(*clinic(200))


def refusal(model, rows, **options):
    with pytest.raises(InvalidInputError) as raised:
        model.answer(rows, **options)
    return raised.value.notice


def column(cells, name="a", **options):
    lines = [f"{cell},{row % 7}.5,{'uv'[row % 3 > 0]}" for row, cell in enumerate(cells)]
    found = prepared("\n".join([f"{name},b,label", *lines]), target="label", **options)
    return found.schema.columns[0], found.samples.features[:, 0]


VALUES = [20.5 + 7 * row % 23 for row in range(30)]


def test_values_at_a_limit_are_values():
    _, values = column(["<15", "> 250", "≤ 15", ">=250", *VALUES])
    assert values[:4].tolist() == [15, 250, 15, 250]
    assert column(["<40", ">=40"] * 15)[0].kind == "categorical"


def test_nines_are_codes_only_far_outside_the_values():
    found, values = column([-999, -9, 9999, 9999, *VALUES])
    assert (np.isnan(values).sum(), found.codes) == (4, [-999, -9, 9999])
    assert not column([-9, *(value - 28 for value in VALUES)])[0].codes
    assert not column([99, 99, *(2 * value for value in VALUES)])[0].codes
    assert not column([-999, *VALUES], read={"missing": []})[0].codes


def test_codes_are_categories():
    small = [1 + row % 5 for row in range(30)]
    kinds = [column(small, name)[0].kind for name in ("diagnosis_code", "ZipCode", "grade")]
    assert kinds == ["categorical", "categorical", "numeric"]
    assert column([f"0{code}" for code in small])[0].kind == "categorical"
    assert column(small, "code", types={"code": "numeric"})[0].kind == "numeric"


@pytest.mark.parametrize(("gap", "classes"), [(0, ["Tumour", "normal"]), (3, None)])
def test_spellings_are_one_class_unless_the_rows_tell_them_apart(gap, classes):
    labels = np.array(["Tumour", "Tumour", "tumour ", "normal"] * 20)
    values = np.random.default_rng(0).normal(size=(80, 4)) + 2 * (labels == "normal")[:, None]
    values[labels == "tumour ", 0] += gap
    table = pd.DataFrame(values).add_prefix("x").assign(label=labels).to_csv(index=False)
    assert prepared(table).classes == (classes or ["Tumour", "normal", "tumour"])


def test_a_column_in_another_unit_is_refused_only_if_it_matters(model):
    told = refusal(model, NEW.assign(glucose=NEW["glucose"] / 18))
    assert (told.code, told.fields["column"]) == ("column_out_of_range", "glucose")
    assert model.answer(NEW.assign(year=NEW["year"] + 50)).errors is None
    sure = NEW[(NEW["glucose"] > 135) & (NEW["box"] == "Checked")]
    found = model.answer(sure.assign(height=sure["height"] * 1000))
    assert (set(found.predictions), found.notices[0].fields["columns"]) == ({"ill"}, ["height"])


def test_the_ways_past_a_refusal(model):
    rows = NEW[(NEW["glucose"] < 100) & (NEW["box"] == "Unchecked")][:3].copy()
    rows.iloc[1:, 0] *= 1000
    assert refusal(model, rows[1:2]).fields["row"] == 1
    assert model.answer(rows, on_error="skip").predictions == ["well", None, None]
    assert model.answer(rows, out_of_range="answer").predictions == ["well", "ill", "ill"]
    blank = model.answer(rows.assign(glucose=rows["glucose"][:1]), scores=True).scores
    assert model.answer(rows, out_of_range="missing", scores=True).scores == blank


def test_a_long_tail_counts_as_the_edge_and_marks_only_its_own_row():
    (rows, labels), new = clinic(60), clinic(1400, seed=1)[0].drop(columns="year")
    model = MKLClassifier(nested=False).fit(rows.drop(columns="year"), labels)
    far, edge = (
        model.answer(new.assign(glucose=new["glucose"].mask(new.index == 7, v)), scores=True)
        for v in (35_390, rows["glucose"].max())
    )
    assert far.scores == edge.scores
    assert [row for row, told in enumerate(far.row_warnings) if told] == [7]
    assert "'glucose'" in far.row_warnings[7][0]
    lines = list(prediction_csv(far.model_dump(), with_ids=True, with_notes=True))[1:]
    assert [row for row, line in enumerate(lines) if "glucose" in line] == [7]


@pytest.mark.parametrize("mode", ["missing", "answer"])
def test_an_answer_never_depends_on_the_other_rows(model, mode):
    rows = NEW[:40].assign(height=NEW["height"] + 72)
    alone = [model.answer(rows[r : r + 1], out_of_range=mode, scores=True) for r in range(40)]
    together = model.answer(rows, out_of_range=mode, scores=True)
    np.testing.assert_allclose(together.scores, [each.scores[0] for each in alone], atol=1e-9)


@pytest.mark.parametrize(
    ("broken", "form"),
    [
        ([1], "X"),
        (None, "X"),
        ([[1], 2, 3, "a"], "X"),
        (7, "records"),
        ({"glucose": [1]}, "records"),
    ],
)
def test_a_json_row_of_the_wrong_shape_is_skipped(model, broken, form):
    rows = NEW[:2].to_numpy().tolist() if form == "X" else NEW[:2].to_dict("records")
    found = model.answer([broken, *rows], on_error="skip")
    assert found.predictions == [None, *model.predict(NEW[:2])]
    assert [error.row for error in found.errors] == [1]


def test_a_broken_row_of_a_precomputed_kernel_is_skipped(server):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    gram = (rows @ rows.T).tolist()
    model = server.train({"gram": {"K": gram}, "y": (rows[:, 0] > 0).tolist()})
    broken = [gram[0][1:], [None, *gram[0][1:]], None, ["x", *gram[0][1:]]]
    found = server.predict(model["id"], gram={"K": [*broken, *gram]}, on_error="skip")
    expected = server.predict(model["id"], gram={"K": gram})["predictions"]
    assert found["predictions"] == [None] * 4 + expected


@pytest.mark.parametrize("cells_at_once", [4_000_000, 40])
def test_nines_that_training_never_had_are_missing(model, monkeypatch, cells_at_once):
    monkeypatch.setattr(reading, "_CELLS_AT_ONCE", cells_at_once)
    coded, blank = (
        NEW.assign(glucose=NEW["glucose"].mask(NEW.index % 4 == 0, v)) for v in (-999, np.nan)
    )
    np.testing.assert_array_equal(model.class_scores(coded), model.class_scores(blank))


def test_categories_that_are_all_unknown_are_refused(model):
    told = refusal(model, NEW.assign(box=(NEW["box"] == "Checked").astype(int)))
    assert (told.code, told.fields["column"]) == ("categories_all_unknown", "box")
    assert len(model.predict(NEW.assign(box=["Other", *NEW["box"][1:]]))) == 60


def test_a_refusal_gives_no_training_cell_away(model):
    told, glucose = refusal(model, NEW.assign(glucose=5.5)), clinic(200)[0]["glucose"]
    low, high = map(float, told.fields["range"].split(" to "))
    assert 5.5 < low < glucose.min() < glucose.max() < high


def genes(n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 2
    values = rng.normal(size=(n_rows, 60)) + 1.5 * labels[:, None] * (np.arange(60) < 10)
    return pd.DataFrame(values).add_prefix("g"), labels


def test_another_platform_is_refused_until_the_model_is_adapted(tmp_path):
    (old, labels), (new, truth) = genes(80, 0), genes(60, 1)
    model = MKLClassifier(nested=False).fit(old / 2 + 9, labels)
    assert "adapt" in refusal(model, new).message
    assert refusal(model, new[:1]).code == "cohort_differs"
    with pytest.raises(InvalidInputError, match="at least 20 rows"):
        model.adapt(new[:19])
    adapted = model.adapt(new)
    assert adapted.score(new, truth) > 0.9
    by_hand = (new - new.mean()) / new.std(ddof=0) * old.std(ddof=0) + old.mean()
    np.testing.assert_allclose(
        adapted.class_scores(new), model.class_scores(by_hand / 2 + 9), atol=1e-6
    )
    adapted.export(tmp_path / "adapted.npz")
    assert mklserve.load(tmp_path / "adapted.npz").predict(new[:1]) == [*adapted.predict(new[:1])]
    assert adapted.report().notices[-1].code == "adapted"


def test_a_few_lacking_columns_of_a_wide_view_are_gaps():
    (old, labels), (new, _) = genes(80, 0), genes(20, 1)
    model = MKLClassifier(nested=False).fit(old, labels).model_
    found = model.answer(new.drop(columns=["g0", "g7"]), scores=True)
    assert found.scores == model.answer(new.assign(g0=np.nan, g7=np.nan), scores=True).scores
    assert found.notices[0].code == "columns_lacking"
    with pytest.raises(InvalidInputError, match="lacks columns"):
        model.answer(new.iloc[:, 7:])


def test_an_age_with_a_gap_is_not_taken_for_a_count():
    rng = np.random.default_rng(0)
    means = np.exp(rng.normal(4, 2, 60)) * np.exp(rng.normal(size=(80, 1)))
    frame = pd.DataFrame(rng.poisson(means * rng.gamma(2, size=(80, 60)))).add_prefix("g")
    frame = frame.assign(age=[np.nan, *rng.integers(40, 70, 79)], label=np.arange(80) % 2)
    (block,) = prepared(frame.to_csv(index=False)).schema.counts
    assert list(block.columns) == list(range(60))


@pytest.mark.parametrize("wild", [-999, 90_000])
def test_a_few_wild_cells_do_not_spoil_an_adaptation(wild):
    (old, labels), (new, _) = genes(80, 0), genes(200, 1)
    model = MKLClassifier(nested=False).fit(old / 2 + 9, labels)
    spoilt, blank = (
        new.mask(new.index.to_numpy()[:, None] + 0 * new < 2, v) for v in (wild, np.nan)
    )
    scores = [model.adapt(rows).class_scores(new[2:]) for rows in (spoilt, blank)]
    np.testing.assert_allclose(*scores, atol=0.02)


def test_a_rare_class_under_a_linear_kernel_keeps_its_share():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3400, 5)), rng.random(3400) < 0.13
    X += 0.7 * y[:, None]
    model = MKLClassifier([{"type": "linear"}], alpha=0.01, p=2).fit(X[:400], y[:400])
    assert model.predict_proba(X[400:])[:, 1].mean() == pytest.approx(0.13, abs=0.04)
    assert model.score(X[400:], y[400:]) > 0.86
