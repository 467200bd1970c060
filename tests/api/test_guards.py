"""Keys, origins, limits, and what operators see."""

import gzip
import http.client
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families

from tests.api.test_main_job import FIXED, TINY
from tests.harness import Site, eventually, noise_job

PREDICTOR = {"Authorization": "Bearer predict-secret"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("keyed"))) as site:
        yield site.server(api_key="full-secret", predict_key="predict-secret")


@contextmanager
def memory_capped(server, megabytes):
    """Its allocations fail once it has this much more than now."""
    process = psutil.Process(server.popen.pid)
    usual = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + megabytes * 2**20, usual[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_DATA, usual)


@pytest.mark.parametrize("kernels", ["auto", [{"type": "precomputed", "name": "sim"}]])
def test_no_reply_to_the_predict_key_names_a_training_sample(keyed, kernels):
    ids, points = [f"secret{n}" for n in range(30)], np.random.default_rng(0).normal(size=(30, 4))
    files = {
        "file": (
            "sheet.csv",
            pd.DataFrame({"id": ids, "label": points[:, 0] > 0}).to_csv(index=False),
        ),
        "view_files": (
            "sim.csv",
            pd.DataFrame(points @ points.T, ids, ids).to_csv(index_label="id"),
        ),
    }
    spec = json.dumps({**FIXED, "target": "label", "kernels": kernels})
    model_id = keyed.post("/train?wait=120", files=files, data={"spec": spec}).json()["id"]
    guesses = pd.DataFrame(np.ones((2, 3)), ["new1", "new2"], ["secrex1", "secrex2", "b"])
    upload = ("sim.csv", guesses.to_csv(index_label="id"))
    form = {"data": {"model_id": model_id}, "headers": PREDICTOR}
    tensor = {"name": "sim", "datatype": "FP64", "shape": [1, 2], "data": [1, 2]}
    replies = [
        keyed.post("/predict", files={"view_files": upload}, **form),
        keyed.post("/predict", files={"file": upload}, **form),
        keyed.post("/predict", json={"model_id": model_id, "X": [[1, 2]]}, headers=PREDICTOR),
        keyed.post(f"/v2/models/{model_id}/infer", json={"inputs": [tensor]}, headers=PREDICTOR),
        keyed.get(f"/v2/models/{model_id}", headers=PREDICTOR),
    ]
    assert [reply.status_code for reply in replies] == [422, 422, 422, 400, 200]
    assert not [reply.text for reply in replies if "secret" in reply.text]


def test_rows_that_lack_a_wide_view_are_answered_in_little_memory(keyed):
    rng = np.random.default_rng(0)
    names = ["narrow", *(f"wide{n}" for n in range(5000))]
    rows = rng.normal(size=(20, len(names))).round(2)
    model_id = keyed.train(
        {
            **FIXED,
            "X": rows.tolist(),
            "columns": names,
            "y": (rows[:, 0] > 0).tolist(),
            "views": {"narrow": "narrow", "wide": "wide*"},
            "kernels": [{"type": "rbf"}],
            "evaluate": True,
        }
    )["id"]
    asked = {"columns": ["narrow"], "allow_absent_views": True, "probabilities": True}
    new = rng.normal(size=(30_000, 1)).round(2).tolist()  # 1.2 GB, as rows of 5,001 features.
    last = keyed.predict(model_id, X=new[-3:], **asked)
    with memory_capped(keyed, 500):
        found = keyed.predict(model_id, X=new, **asked)
    assert np.allclose(found["probabilities"][-3:], last["probabilities"])
    assert found["absent_views"] == [["wide"]] * len(new)


def test_v2_refuses_too_many_rows_before_it_parses_them(keyed):
    model_id = keyed.train({**TINY, **FIXED})["id"]
    start = b'{"inputs":[{"name":"X","datatype":"FP64","shape":[1,2],"data":['
    body = gzip.compress(start + b"[0]," * 12_000_000 + b"[0]]}]}", 1)
    with memory_capped(keyed, 300):
        reply = keyed.post(
            f"/v2/models/{model_id}/infer", content=body, headers={"Content-Encoding": "gzip"}
        )
    assert "MKLSERVE_MAX_ROWS" in reply.json()["error"]


def test_keys(keyed):
    server = keyed
    model_id = server.train({**TINY, **FIXED})["id"]
    paths = server.get("/openapi.json").json()["paths"]
    with httpx.Client(base_url=server.url) as stranger:
        for path, operations in paths.items():
            for method in operations:
                status = stranger.request(
                    method, path, headers={"Authorization": "Bearer wrong"}
                ).status_code
                assert status == (200 if path == "/health" else 401), path
        assert {stranger.get(path).status_code for path in ("/", "/docs", "/static/main.js")} == {
            200
        }
        assert stranger.get("/static/%2e%2e/settings.py").status_code == 404
        stranger.headers["Authorization"] = "Bearer predict-secret"
        assert (
            stranger.post("/predict", json={"model_id": model_id, "X": [[0, 1]]}).status_code == 200
        )
        assert stranger.delete(f"/models/{model_id}").status_code == 403
        assert stranger.get(f"/models/{model_id}/export").status_code == 403
    assert "secret" not in server.log.read_text()


def test_listening_beyond_loopback_needs_a_key_or_consent(site):
    refused = site.run_apart("serve", "--host", "0.0.0.0")
    assert refused.returncode == 2
    assert "MKLSERVE_ALLOW_OPEN_ACCESS" in refused.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
def test_other_sites_cannot_train_or_delete(server, iris, headers):
    assert server.post("/train", json=TINY, headers=headers).status_code == 403
    assert server.delete(f"/models/{iris['id']}", headers=headers).status_code == 403
    assert server.post("/predict", json={}, headers={"Origin": server.url}).status_code == 422


def test_limits(site):
    limits = {
        "max_json_mb": 0.1,
        "max_upload_mb": 0.2,
        "max_kernels": 5,
        "max_grid": 3,
        "max_classes": 2,
    }
    server = site.server("--no-worker", body_timeout_seconds=0.5, max_queue=1, **limits)
    for change, setting in [
        ({"kernels": "paper"}, "MAX_KERNELS"),
        ({"params": {"alpha": [1, 2], "zeta": [1, 2]}}, "MAX_GRID"),
        ({"y": [1, 2, 3, 3]}, "MAX_CLASSES"),
    ]:
        reply = server.post("/train", json={**TINY, **change})
        assert reply.status_code == 413
        assert setting in reply.json()["detail"]
    assert server.post("/train", content=iter([b" " * 60_000] * 2)).status_code == 413
    for path, kind in (("/predict", "multipart/x"), ("/v2/models/m/infer", "multipart/form-data")):
        assert (
            server.post(path, content=b" " * 150_000, headers={"Content-Type": kind}).status_code
            == 413
        )
    assert "nested too deeply" in server.post("/train", content="[" * 5000 + "]" * 5000).text

    def status_before_the_body(length):
        with closing(
            http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=20)
        ) as connection:
            connection.request(
                "POST",
                "/train",
                headers={
                    "Content-Length": length,
                    "Content-Type": "multipart/form-data; boundary=x",
                },
            )
            return connection.getresponse().status

    assert [status_before_the_body(length) for length in (10**9, 100)] == [413, 408]
    assert server.get("/health").json() | {"version": ""} == {
        "warnings": [],
        "notices": [],
        "status": "degraded",
        "version": "",
        "workers": 0,
        "queued": 0,
        "problems": ["No worker is alive."],
    }
    server.submit(TINY)
    full = server.post("/train", json=TINY)
    assert (full.status_code, full.headers["Retry-After"]) == (429, "5")


def test_a_job_that_cannot_fit_is_refused_with_the_figure(site):
    server = site.server("--no-worker", memory_limit_mb=500)
    server.submit(TINY)
    # Small as a file, but 5,000 x 1,000 once it is dense.
    content = "".join(f"{row % 2} {1 + row % 1000}:1\n" for row in range(5000))
    reply = server.post("/train", files={"file": ("data", content)})
    assert reply.status_code == 413
    assert re.search(r"needs about 5\d\d MB of memory, but a worker has 500 MB", reply.text)


def test_the_folds_copies_of_wide_data_count_towards_its_memory(site):
    server = site.server("--no-worker", memory_limit_mb=500)
    content = "".join(f"{row % 2} {1 + row}:1 {1001 + row}:1\n" for row in range(1000))

    def status(**spec):
        form = {"spec": json.dumps({"kernels": [{"type": "rbf"}], **spec})}
        return server.post("/train", files={"file": ("data", content)}, data=form).status_code

    assert [status(algorithm="conv-mkl", params={"alpha": 1}), status()] == [202, 413]


def test_an_idempotency_key_makes_one_job(any_site):
    server = any_site.server("--no-worker")

    def send(body):
        return server.post("/train", json=body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as pool:
        assert len({reply.json()["id"] for reply in pool.map(send, [TINY] * 4)}) == 1
    assert server.get("/models").json()["total"] == 1
    assert send({**TINY, "name": "other"}).status_code == 409


def test_metrics_count_jobs_from_any_process(site):
    first, second = site.server(), site.server("--no-worker")
    first.delete(f"/models/{first.train({**TINY, **FIXED})['id']}")
    first.post(f"/models/{first.submit(noise_job(10**7))}/cancel")
    second.get("/models/unknown")
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(second.get("/metrics").text)
        for sample in family.samples
    }
    assert (
        samples["mklserve_jobs_ended_total", "ready"]
        == samples["mklserve_jobs_ended_total", "cancelled"]
        == 1
    )
    assert samples[("mklserve_fit_seconds_count",)] == samples[("mklserve_workers",)] == 1
    assert samples["mklserve_requests_total", "GET", "/models/{model_id}", "404"] == 1


def test_logs_are_json_with_request_ids(server):
    assert (
        server.get("/models", headers={"X-Request-ID": "trace-7"}).headers["X-Request-ID"]
        == "trace-7"
    )
    (line,) = eventually(
        lambda: [line for line in server.log.read_text().splitlines() if "trace-7" in line]
    )
    assert (
        json.loads(line).items()
        >= {"request_id": "trace-7", "path": "/models", "status": 200}.items()
    )


@pytest.mark.parametrize("binary", [False, True])
def test_tritons_client_speaks_to_us(server, iris, binary):
    rows = np.array([[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.9, 2.3]])
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("shared iris", iris["id"])
        assert not client.is_model_ready("unknown")
        assert client.get_server_metadata()["name"] == "mklserve"
        (described,) = client.get_model_metadata("shared iris")["inputs"]
        tensor = triton.InferInput(
            described["name"], [2, described["shape"][1]], described["datatype"]
        )
        tensor.set_data_from_numpy(rows, binary_data=binary)
        outputs = [triton.InferRequestedOutput(name) for name in ("predictions", "probabilities")]
        result = client.infer("shared iris", [tensor], outputs=outputs)
    assert result.as_numpy("predictions").tolist() == ["setosa", "virginica"]
    expected = server.predict(iris["id"], X=rows.tolist(), probabilities=True)["probabilities"]
    assert result.as_numpy("probabilities").tolist() == expected


def test_nested_and_per_column_tensors(server, iris):
    def infer(*inputs):
        return server.post(f"/v2/models/{iris['id']}/infer", json={"inputs": inputs})

    nested = {"name": "rows", "datatype": "FP32", "shape": [1, 4], "data": [[5, 3, 1, 0]]}
    columns = [
        {"name": n, "datatype": "FP64", "shape": [1], "data": [v]}
        for n, v in zip(iris["columns"], [5, 3, 1, 0], strict=True)
    ]
    assert infer(nested).json() == infer(*columns[::-1]).json()
    assert infer(nested).json()["outputs"][0]["data"] == ["setosa"]
    wrong = infer({**nested, "shape": [2, 4]})
    assert (wrong.status_code, list(wrong.json())) == (400, ["error"])


@pytest.mark.slow
def test_schemathesis_finds_no_crash_and_no_reply_off_its_schema(site):
    server = site.server()
    server.train({**TINY, "name": "flowers"})
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    # A generated `wait` would only make the run slow.
    (site.folder / "schemathesis.toml").write_text(
        '[parameters]\n"query.wait" = 0\n"path.model_id" = "flowers"\n'
    )
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
    ]
    command += [
        "--seed",
        "1",
        "--max-examples",
        "25",
        "--phases",
        "examples,fuzzing",
        "--suppress-health-check",
        "all",
    ]
    run = subprocess.run(command, cwd=site.folder, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
