"""A study's questions, through the doors of a server."""

import json

import pytest

from mklserve import Client, errors
from tests.model.studies import QUICK, mixed_frame, replicates

FIXED = {**QUICK, "params": {"alpha": 0.01}}
FRAME = mixed_frame(60)


def test_the_client_asks_every_question(server):
    asked = {"covariates": ["count"], "panel": [1, 3], "permutations": 3, "learning_curve": True}
    with Client(server.url) as client:
        model = client.train(FRAME, target="label", folds=2, repeats=2, **asked, **FIXED)
        plain = client.train(FRAME[["size", "label"]], target="label", nested=True, **FIXED)
        report = client.report(model, specificity=0.8)
        assert report.covariates.columns == ["count"]
        assert [len(report.panels), report.permutation.count, len(report.learning_curve)] == [
            2,
            3,
            4,
        ]
        assert min(point.specificity for point in report.cross_validation.operating_points) >= 0.8
        assert client.columns(model).columns[0].stability > 0
        assert client.out_of_fold(model, repeat=2).rows != client.out_of_fold(model).rows
        assert client.versus(model, plain).accuracy.interval[0] > 0
        for heading in ("Beyond the covariates", "Could it be chance", "Would more samples help"):
            assert heading in client.report_html(model)
        with pytest.raises(errors.ConflictError, match="kept no answers"):
            client.versus(model, client.train(FRAME, target="label", **FIXED))


def test_the_command_line_asks_them_and_says_which_figure_it_prints(server, site):
    FRAME.to_csv(path := site.folder / "study.csv", index=False)
    spec = json.dumps({**QUICK, "folds": 2})

    def run(*arguments):
        done = site.run(*arguments, "--url", server.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    flags = ["--covariate", "count", "--panel", "2", "--permutations", "2", "--learning-curve"]
    train = ("train", path, "--target", "label", "--spec", spec, "--name")
    assert "nested" in run(*train, "asked", *flags, "--repeats", "1")
    assert "optimistic" in run(*train, "inner folds", "--no-nested")
    report = run("report", "asked", "--specificity", "0.8").lower()
    assert [
        word for word in ("covariates", "the model reads 2", "shuffle") if word not in report
    ] == []
    assert json.loads(run("versus", "asked", "inner folds", "--json"))["rows"] == 60


@pytest.mark.parametrize(
    ("honest", "flattered", "why"),
    [
        ({"repeats": 1}, {"params": {"alpha": [0.01, 0.1]}, "nested": False}, "optimistic"),
        (
            {"groups": replicates()[2].tolist(), "evaluate": True},
            {"evaluate": True, "split": "random"},
            "groups whole",
        ),
    ],
)
def test_a_flattered_figure_does_not_displace_an_honest_one(server, honest, flattered, why):
    X, y, _ = replicates()
    body = {**FIXED, "X": X.tolist(), "y": y.tolist(), "name": f"flattered: {why}"}
    server.train({**body, **honest})
    decision = server.train({**body, **flattered, "promote": "if_better"})["promotion"]
    assert not decision["promoted"]
    assert why in decision["reason"]
