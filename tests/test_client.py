import signal
import threading

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import mklserve
from mklserve import Client, errors
from tests.api.test_main_job import FIXED, TINY
from tests.harness import free_port

X, Y = load_iris(return_X_y=True)


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_array, pd.DataFrame])
def test_every_form_of_data_gives_the_same_model(client, form):
    model = client.train(form(X), Y, **FIXED)
    expected = mklserve.ConvMKL(FIXED["kernels"], alpha=0.1).fit(X, Y).class_scores(X)
    np.testing.assert_allclose(
        client.predict(model, form(X), scores=True).scores, expected, atol=1e-6
    )


def test_a_frame_with_mixed_columns_and_progress(client, tmp_path):
    frame = pd.DataFrame(
        {
            "size": X[:, 2],
            "wide": pd.Categorical(X[:, 3] > 1),
            "kind": np.array(["01", "β", "7"])[Y],
        }
    )
    frame["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(150) % 7, "D")
    frame.loc[3, "size"] = np.nan
    statuses = []
    model = client.train(
        frame, target="kind", name="a name?", progress=lambda job: statuses.append(job.status)
    )
    assert statuses[-1] == "ready"
    predictions = client.predict("a name?", frame).predictions
    assert np.mean(predictions == frame["kind"]) > 0.9
    client.export(model, tmp_path / "model.npz")
    assert mklserve.load(tmp_path / "model.npz").predict(frame) == predictions
    assert client.report(model).cross_validation.accuracy == model.cv_accuracy
    client.delete(model)
    assert model.id not in [kept.id for kept in client.models()]


def test_errors_are_our_own(client):
    with pytest.raises(errors.NotFoundError):
        client.kernel_weights("unknown")
    with pytest.raises(errors.InvalidInputError, match="only one class"):
        client.train(X[:9], Y[:9])
    with pytest.raises(errors.TrainingFailedError, match="drops every kernel"):
        client.train(X, Y, kernels="paper", params={"alpha": 1, "beta": 1e9})
    with (
        Client(f"127.0.0.1:{free_port()}", retries=0) as nowhere,
        pytest.raises(errors.UnavailableError),
    ):
        nowhere.health()


def test_it_retries_through_a_restart(site):
    server = site.server()
    server.signal(signal.SIGKILL)
    restart = threading.Thread(target=server.start)
    restart.start()
    with Client(server.url, retries=6) as client:
        client.train(TINY["X"], TINY["y"], **FIXED)
        assert len(client.models()) == 1
    restart.join()


def test_a_reply_may_have_values_and_fields_that_the_client_does_not_know(server, iris):
    later = {"rule": "if_cheaper", "promoted": True, "reason": "", "more": 1}
    model = {**server.model(iris["id"]), "status": "archived", "promotion": later, "more": 1}
    told = {"code": "new", "message": "m", "finding": "f", "more": 1}
    problem = {"title": "t", "status": 422, "code": "invalid_input", "detail": "m", "notice": told}

    def reply(request):
        is_model = request.method == "GET"
        return httpx.Response(200 if is_model else 422, json=model if is_model else problem)

    with Client(transport=httpx.MockTransport(reply)) as client:
        found = client.model("any").model_dump()
        assert (found["status"], found["promotion"]["rule"]) == ("archived", "if_cheaper")
        with pytest.raises(errors.InvalidInputError) as raised:
            client.predict("any", [[1]])
    assert raised.value.notice.code == "new"
