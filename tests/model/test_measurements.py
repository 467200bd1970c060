"""Counts and intensities are taken as they were measured; gaps and short texts as what they are."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits

from mklserve import ConvMKL, MKLClassifier
from mklserve.data.tables.inline import from_frame
from mklserve.errors import InvalidInputError
from tests.data.reading import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def reads(n, seed, depths=(2e4, 2e5)):
    """Of 80 genes, some of them rare. The first ten differ between the classes."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    logs = np.linspace(3, -8, 80) + rng.normal(size=(n, 80)) / 2
    logs[:, :10] += 0.6 * y[:, None] * (-1) ** np.arange(10)
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    counts = rng.poisson(shares * rng.uniform(*depths, (n, 1)))
    return pd.DataFrame(counts).add_prefix("gene"), y


COUNTS, Y = reads(100, 0)
NEW, NEW_Y = reads(200, 1)


@pytest.fixture(scope="module")
def model():
    return MKLClassifier().fit(COUNTS, Y)


def codes(found):
    return [notice.code for notice in found.notices or ()]


def kinds(X, **options):
    frame = pd.DataFrame(X).rename(columns=str).assign(label=np.arange(len(X)) % 2)
    return [block.kind for block in prepared(from_frame(frame), **options).schema.measured]


RNG = np.random.default_rng(0)
TABLES = {
    "reads": (COUNTS, "counts"),
    "proportions": (COUNTS.div(COUNTS.sum(axis=1), axis=0), "counts"),
    "peak areas": (np.exp(RNG.normal(12, 1, (80, 40)) + RNG.normal(0, 2, 40)), "intensities"),
    "logarithms": (np.log1p(COUNTS), "plain"),
    "pixels": (load_digits().data[:200], "plain"),
    "scores": (RNG.integers(1, 6, (100, 40)), "plain"),
    "words": (RNG.poisson(5 / np.arange(1, 401), (100, 400)), "plain"),
    "a table": (load_breast_cancer().data, "plain"),
}


@pytest.mark.parametrize("name", TABLES)
def test_what_numbers_are_taken_for(name):
    X, kind = TABLES[name]
    assert kinds(X) == [kind]


def test_it_is_shown_and_can_be_overruled(model):
    assert "counts_detected" in [notice.code for notice in model.notices_]
    assert kinds(COUNTS, measurements="plain") == ["plain"]
    views = {"few": ["gene?"], "many": ["gene??"]}
    assert kinds(COUNTS, views=views, measurements={"few": "intensities"})[0] == "intensities"
    with pytest.raises(InvalidInputError, match="negative values"):
        kinds(COUNTS - 1, measurements="counts")
    with pytest.raises(InvalidInputError, match="no numbers were measured together as 'rna'"):
        kinds(COUNTS, measurements={"rna": "counts"})


def test_an_answer_does_not_depend_on_depth(model):
    chances = model.predict_proba(NEW)
    assert np.mean(chances.argmax(axis=1) == NEW_Y) > 0.85
    assert model.predict_proba(NEW.mul(np.arange(1, 201), axis=0)) == pytest.approx(chances)
    thinned = NEW.apply(lambda gene: np.random.default_rng(0).binomial(gene, 0.5))
    found = model.answer(thinned, probabilities=True, out_of_range="answer").probabilities
    assert np.abs(found - chances).mean() < 0.05


def test_far_fewer_reads_are_refused_but_proportions_are_not(model):
    shallow = pd.concat([reads(3, 2, (2000, 3000))[0], COUNTS[COUNTS.sum(axis=1) > 5e4]])
    assert [
        row for row, own in enumerate(model.answer(shallow).row_warnings) if "fewer" in str(own)
    ] == [0, 1, 2]
    with pytest.raises(InvalidInputError, match="far fewer"):
        model.answer(shallow[:3])
    assert "few_reads" not in codes(model.answer(shallow.div(shallow.sum(axis=1), axis=0)))


def test_sparse_counts_give_the_model_of_dense_ones():
    fits = [
        ConvMKL(alpha=0.01, p=2).fit(form(COUNTS.to_numpy()), Y).class_scores(form(NEW.to_numpy()))
        for form in (np.array, sparse.csr_array)
    ]
    assert fits[0] == pytest.approx(fits[1], abs=1e-6)


def test_a_total_that_tells_the_label_is_reported():
    def told(counts):
        return [each.code for each in prepared(from_frame(counts.assign(label=Y))).warnings]

    assert "totals_predict_label" in told(COUNTS.mul(1 + 4 * Y, axis=0))
    assert "totals_predict_label" not in told(COUNTS)


def test_genes_that_a_table_lacks_are_zero_unless_it_is_another_table(model):
    rare = list(NEW.columns[-15:])
    found = model.answer(NEW.drop(columns=rare), scores=True)
    assert "counts_taken_as_zero" in codes(found)
    assert found.scores == pytest.approx(model.class_scores(NEW.assign(**dict.fromkeys(rare, 0))))
    with pytest.raises(InvalidInputError, match="lacks columns"):
        model.predict(NEW.iloc[:, 50:])


def test_logarithms_in_place_of_counts_are_refused_and_so_is_the_reverse(model):
    assert codes(model.answer(NEW)) == []
    with pytest.raises(InvalidInputError, match="look like logarithms"):
        model.predict(np.log1p(NEW))
    of_logs = ConvMKL(alpha=0.01, p=2).fit(np.log1p(COUNTS), Y)
    with pytest.raises(InvalidInputError, match="look like raw counts"):
        of_logs.predict(NEW)


def test_reasons_show_the_counts_that_were_sent(model):
    for reason in model.answer(NEW[:1], explain=3).reasons[0]:
        assert reason.value == NEW[reason.column][0]


def test_a_panel_of_counts_says_that_it_needs_the_totals():
    model = ConvMKL(panel=4, repeats=1, folds=3).fit(COUNTS, Y)
    panel = [column.name for column in model.columns().columns]
    with pytest.raises(InvalidInputError, match="totals are unknown") as raised:
        model.predict(NEW[panel])
    model.set_params(out_of_range="answer")
    scaled = NEW[panel].div(NEW.sum(axis=1), axis=0) * raised.value.notice.fields["total"]
    assert model.predict_proba(scaled) == pytest.approx(model.predict_proba(NEW))


def test_one_gap_costs_no_more_than_the_column_and_is_not_answered_with_certainty():
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    X = pd.DataFrame({"best": 6 * y, "good": 2.0 * y, "other": 0 * y}) + rng.normal(size=(900, 3))
    whole, without = (
        MKLClassifier().fit(some[:300], y[:300]) for some in (X, X.drop(columns="best"))
    )
    chances = whole.predict_proba(X[300:].assign(best=np.nan))
    accuracy = np.mean(chances.argmax(axis=1) == y[300:])
    assert accuracy > without.score(X[300:].drop(columns="best"), y[300:]) - 0.04
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_short_titles_are_text_and_names_are_not():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    words = np.array(
        [f"{first}{rest}" for first in "BCDFG" for rest in ("ake", "one", "ild", "ump")]
    )
    titles = [
        " ".join(["The", *rng.choice(words[10 * c :][:10], 3), "of", rng.choice(words)]) for c in y
    ]
    model = ConvMKL(alpha=0.01, p=2).fit(pd.DataFrame({"title": titles}), y)
    assert model.model_.inputs().columns[0].type == "text"
    names = [
        f"{a}n {b}son"
        for a, b in zip(words[y + np.arange(200) // 11], np.tile(words, 10), strict=True)
    ]
    with pytest.raises(InvalidInputError, match=r"No column is left.*types"):
        ConvMKL().fit(
            pd.DataFrame({"name": [f"{n}{'ab'[c]}" for n, c in zip(names, y, strict=True)]}), y
        )
