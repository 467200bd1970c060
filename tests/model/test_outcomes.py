"""Rare classes, and events in time. scikit-survival and scikit-learn give the right figures."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sksurv.metrics import concordance_index_ipcw, cumulative_dynamic_auc
from sksurv.nonparametric import (
    cumulative_incidence_competing_risks,
    ipc_weights,
    kaplan_meier_estimator,
)
from sksurv.util import Surv

import mklserve
from mklserve import ConvMKL, MKLClassifier
from mklserve.data.tables.inline import from_frame
from mklserve.errors import InvalidInputError
from mklserve.learn.evaluation.survival import Risks, Times, concordance
from mklserve.schemas import Evaluation
from tests.data.reading import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EVENT = {"duration_column": "years", "horizon": 1.0}
QUICK = {"kernels": [{"type": "rbf", "width": 4}], "alpha": 0.01, "evaluate": True}


def cohort(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x")
    times, lost = rng.exponential(2 * np.exp(-frame["x0"])), rng.exponential(1.4, n_rows)
    return frame.assign(years=np.minimum(times, lost)), (times <= lost).astype(int), times <= 1


X, SEEN, _ = cohort()
OUTCOME = Surv.from_arrays(SEEN, X["years"])
IS_LABELLED = (SEEN == 1) | (X["years"] >= 1)
WORDS = pd.Series(np.where(SEEN, "death", np.where(X.index % 2, "censored", "lost to follow-up")))


def event_rows(frame=X, seen=SEEN, **options):
    return prepared(from_frame(frame.assign(event=seen)), **{"target": "event", **EVENT, **options})


def test_the_weights_are_one_over_the_chance_of_being_followed():
    found = event_rows()
    assert found.classes == [1, "no event"]
    assert found.schema.columns[4].left_out == "duration"
    # A row without an event weighs what an event at the horizon would.
    ended = ipc_weights(np.append(SEEN, 1).astype(bool), np.append(X["years"], 1))
    expected = np.where(X["years"] > 1, ended[-1], ended[:-1])[IS_LABELLED]
    np.testing.assert_allclose(found.samples.row_weights, expected / expected.mean(), rtol=0.01)


def test_the_c_index_and_the_curves():
    times, risks = Times(X["years"].to_numpy(), SEEN == 1), X["x0"].round(1).to_numpy()
    expected = concordance_index_ipcw(OUTCOME, OUTCOME, risks, tau=1)[0]
    assert concordance(Risks(times, 1, risks))[0].value == pytest.approx(expected)
    steps, free = kaplan_meier_estimator(SEEN == 1, X["years"])
    np.testing.assert_allclose(times.incidence(steps), 1 - free, atol=1e-12)


def test_the_figures_are_weighted_and_the_risks_true(tmp_path):
    model = ConvMKL(**QUICK, **EVENT).fit(X, SEEN)
    risks = np.zeros(len(X))
    risks[IS_LABELLED] = [row.probabilities[0] for row in model.out_of_fold().rows]
    figures = model.report().cross_validation
    assert figures.auc == pytest.approx(cumulative_dynamic_auc(OUTCOME, OUTCOME, risks, 1)[1])
    low, _, high = figures.survival.thirds
    assert (low.at_risk[0], figures.survival.censored_early) == (100, np.sum(~IS_LABELLED))
    assert high.incidence[-1] > low.incidence[-1] + 0.3
    new, _, truth = cohort(3000, seed=1)
    assert model.predict_proba(new.drop(columns="years"))[:, 0].mean() == pytest.approx(
        truth.mean(), abs=0.05
    )
    model.export(tmp_path / "events.npz")
    page = mklserve.load(tmp_path / "events.npz").report_html()
    assert f"censored before that (n = {np.sum(~IS_LABELLED)})" in page
    assert "Observed incidence" in page


def test_competing_events_with_the_other_features():
    kinds = np.where(SEEN == 0, "Censored", np.where(X["x1"] > 0, "death", "transplant"))
    views = {"a": ["x0", "x1"], "b": ["x2"]}
    options = {
        "views": views,
        "covariates": ["x3"],
        "holdout": 0.25,
        "repeats": 1,
        **QUICK,
        **EVENT,
    }
    gapped = X.assign(x2=X["x2"].mask(X.index % 9 == 0))
    model = ConvMKL(**options).fit(gapped, kinds, groups=np.arange(300) // 2)
    report = model.report()
    assert [*model.classes_] == ["death", "transplant", "no event"]
    assert (report.views[0].verdict, report.covariates.gain > 0) == ("needed", True)
    assert min(report.holdout.survival.c_index, report.cross_validation.survival.c_index) > 0.6
    assert model.versus(model).auc.difference == 0


def test_an_event_is_trained_and_tested_over_http(server):
    records, (new, seen, _) = X.assign(event=SEEN).to_dict("records"), cohort(seed=2)
    model = server.train({"records": records, "target": "event", "nested": False, **EVENT})
    assert "is the AUC for an event by 1" in model["headline"]
    asked = {"records": new.assign(event=seen).to_dict("records")}
    found = server.post(f"/models/{model['id']}/evaluate", json=asked).json()
    risks = server.predict(model["id"], records=asked["records"], probabilities=True)[
        "probabilities"
    ]
    outcome, risks = Surv.from_arrays(seen, new["years"]), np.array(risks)[:, 0]
    assert found["auc"] == pytest.approx(cumulative_dynamic_auc(outcome, outcome, risks, 1)[1])
    expected = concordance_index_ipcw(outcome, outcome, risks, tau=1)[0]
    assert found["survival"]["c_index"] == pytest.approx(expected)
    flags = {"records": new.assign(event=seen == 1).to_dict("records")}
    assert server.post(f"/models/{model['id']}/evaluate", json=flags).json() == found


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"horizon": None}, r"needs a horizon.*Try [\d.]+ \(\d+ events"),
        ({"horizon": 50.0}, "0 rows were followed that long"),
        ({"horizon": 1e-4}, "there are 0 events"),
        ({"frame": X.assign(years=X["years"] - 0.3)}, "negative, missing or no number in"),
        ({"seen": SEEN + 1}, "not clear which value of 'event'"),
        ({"seen": WORDS, "censored": ["censored", "lost to folow-up"]}, "No row has the censored"),
        ({"seen": WORDS.mask(WORDS == "lost to follow-up")}, "'event' is empty in"),
        (
            {"seen": WORDS, "duration_column": None, "horizon": None},
            "Set duration_column to 'years'",
        ),
        (
            {"target": "years", "duration_column": None, "horizon": None},
            "time to the event in 'event'",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(given, cause):
    with pytest.raises(InvalidInputError, match=cause):
        event_rows(**given)


@pytest.mark.parametrize("heading", ["CNSR", "censored"])
def test_a_flag_of_censoring_is_never_read_backwards(heading):
    frame = from_frame(X.assign(**{heading: 1 - SEEN}))
    with pytest.raises(InvalidInputError, match="Name in censored which"):
        prepared(frame, target=heading, **EVENT)
    found = prepared(frame, target=heading, censored=1, **EVENT)
    assert (found.samples.labels == event_rows().samples.labels).all()
    told = next(each.fields for each in found.warnings if each.code == "censored_values")
    assert told == {"values": [1], "count": np.sum(SEEN == 0)}


@pytest.mark.parametrize("none", [(None, None), ("censored", "no event")])
def test_other_ways_to_write_no_event(none):
    found = event_rows(seen=np.where(SEEN, "death", np.array(none)[X.index % 2]))
    assert found.classes == ["death", "no event"]
    np.testing.assert_allclose(found.samples.row_weights, event_rows().samples.row_weights)


def test_the_time_of_follow_up_is_no_feature_even_if_it_is_not_named():
    assert event_rows(duration_column=None, horizon=None).schema.columns[4].left_out == "follow-up"


@pytest.mark.parametrize("selector", ["YEARS", "yea*", 4])
def test_a_dropped_time_of_follow_up_is_no_cause_for_a_refusal(selector):
    found = event_rows(seen=WORDS, duration_column=None, horizon=None, drop=[selector])
    assert found.schema.columns[4].left_out == "dropped"


def test_copies_of_the_outcome_are_left_out():
    copies = {"months": (12 * X["years"]).round(), "vital": np.where(SEEN, "dead", "alive")}
    columns = event_rows(X.assign(**copies, flag=SEEN + 1)).schema.columns
    assert [c.name for c in columns if not c.left_out] == ["x0", "x1", "x2", "x3"]


def test_the_auc_is_that_of_any_event_and_each_kind_has_its_own(server):
    def outcomes(seed):
        frame, seen, _ = cohort(400, seed)
        return frame, np.where(seen, np.where(frame["x1"] > 0, 1, 2), 0)

    (old, known), (new, kinds) = outcomes(0), outcomes(1)
    asked = {"target": "y", "nested": False, **EVENT}
    model = server.train({"records": old.assign(y=known).to_dict("records"), **asked})["id"]
    records = new.assign(y=kinds).to_dict("records")
    found = Evaluation(**server.post(f"/models/{model}/evaluate", json={"records": records}).json())
    chances = np.array(server.predict(model, records=records, probabilities=True)["probabilities"])
    outcome = Surv.from_arrays(kinds > 0, new["years"])
    expected = cumulative_dynamic_auc(outcome, outcome, 1 - chances[:, -1], 1)[1]
    assert found.auc == pytest.approx(expected)
    times, curves = cumulative_incidence_competing_risks(kinds, new["years"].to_numpy())
    for kind, curve in zip(found.survival.kinds, curves[1:], strict=True):
        assert kind.incidence[-1] == pytest.approx(curve[times <= 1][-1])
        assert kind.auc > found.auc


def test_an_estimator_is_scored_by_concordance():
    new, seen, _ = cohort(seed=2)
    outcome, plain = Surv.from_arrays(seen, new["years"]), new.drop(columns="years")
    model = MKLClassifier(**QUICK, **EVENT).fit(X, SEEN)
    expected = concordance_index_ipcw(outcome, outcome, model.predict_proba(new)[:, 0], tau=1)[0]
    assert model.score(new, seen) == model.score(new, seen == 1) == pytest.approx(expected)
    model = MKLClassifier(**QUICK, horizon=1.0).fit(X.drop(columns="years"), OUTCOME)
    assert model.score(plain, outcome) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro", "roc_auc", "neg_log_loss"])
def test_a_scorer_of_classes_fails_on_an_event(scoring):
    words, scorer = np.where(SEEN, "relapse", "censored"), metrics.get_scorer(scoring)
    piped = make_pipeline(FunctionTransformer(), MKLClassifier(**QUICK, **EVENT)).fit(X, words)
    for model in (piped, piped[-1]):
        with pytest.raises(ValueError, match=r"C-index|should either be a classifier"):
            scorer(model, X, words)
    assert metrics.check_scoring(piped)(piped, X, words) > 0.6
    plain = X.drop(columns="years")
    with pytest.raises((ValueError, TypeError)):
        scorer(MKLClassifier(**QUICK, horizon=1.0).fit(plain, OUTCOME), plain, OUTCOME)


def test_a_few_rows_without_a_duration_are_listed():
    told = event_rows(X.assign(years=X["years"].mask(X.index < 2))).warnings
    assert [each.fields["rows"] for each in told if each.code == "durations_lacking"] == [[1, 2]]


def rare(n_rows=500, seed=0):
    rng = np.random.default_rng(seed)
    is_case = rng.random(n_rows) < 0.07
    return rng.normal(size=(n_rows, 5)) + 0.6 * is_case[:, None], np.where(is_case, "case", "well")


def test_the_headline_speaks_of_a_rare_class():
    rows, labels = rare()
    model = MKLClassifier().fit(rows, labels)
    report, chances = model.report(), [row.probabilities[0] for row in model.out_of_fold().rows]
    expected = metrics.average_precision_score(labels == "case", chances)
    figures = report.cross_validation
    assert (
        figures.classes[0].average_precision == figures.average_precision == pytest.approx(expected)
    )
    assert "of the class case is found" in report.headline
    assert "not_above_baseline" not in [notice.code for notice in model.notices_]
    assert model.predict_proba(rare(4000, 1)[0])[:, 0].mean() == pytest.approx(0.07, abs=0.025)


def test_a_class_that_is_never_predicted_is_named():
    model = ConvMKL(**QUICK).fit(rare()[0], rare(seed=1)[1])
    assert [n.fields["labels"] for n in model.notices_ if n.code == "never_predicted"] == [["case"]]


@pytest.mark.parametrize("aim", [{"sensitivity": 0.8}, {"specificity": 0.9}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_stored_costs_give_the_operating_point_that_was_asked_for(aim, n_classes):
    rows, labels = rare()
    labels = np.where((rows[:, 0] < -0.5) & (n_classes == 3), "odd", labels)
    point = (
        ConvMKL(**QUICK)
        .fit(rows, labels)
        .report(**aim)
        .cross_validation.operating_points[0]
        .by_costs
    )
    ((name, wanted),) = aim.items()
    assert wanted <= point[name] < wanted + 0.04
    model = ConvMKL(**QUICK, costs=point.costs).fit(rows, labels)
    called = np.array([row.prediction == "case" for row in model.out_of_fold().rows])
    assert called[labels == "case"].mean() == pytest.approx(point.sensitivity)
    assert 1 - called[labels != "case"].mean() == pytest.approx(point.specificity)
    assert model.report().cross_validation.classes[0].recall == pytest.approx(point.sensitivity)
    assert [*model.predict(rows)] == model.answer(rows, costs=point.costs).predictions
    assert [*model.predict(rows)] != model.answer(rows, costs={}).predictions


@pytest.mark.filterwarnings("ignore")
def test_a_headline_has_at_most_two_sentences():
    frame = X.assign(patient=X.index // 2, leak=(X["x0"] > 1.2) + X["x1"] / 99).drop(
        columns="years"
    )
    model = MKLClassifier(nested=False).fit(frame, X["x0"] > 1.2)
    headline = model.adapt(frame).report().headline
    assert all(part in headline for part in ("false alarm", "further rows", "adapted"))
    assert headline.count(". ") == 1
