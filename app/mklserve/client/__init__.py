"""A typed client for a running server."""

import os
import time
import uuid
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

from mklserve import errors
from mklserve.client.request_bodies import Kernels, body_of, export_body, study_body
from mklserve.data.tables.python import matrices_of
from mklserve.schemas import (
    ColumnRanking,
    Comparison,
    Dataset,
    Drift,
    Health,
    Inputs,
    Job,
    KernelWeights,
    Model,
    NameState,
    OutOfFoldTable,
    Prediction,
    Problem,
    Report,
    Retest,
    Versus,
)

AnyJob = TypeVar("AnyJob", bound=Job)
OnProgress = Callable[[Job], object]

_ERRORS = {kind.code: kind for kind in errors.MKLServeError.__subclasses__()}
_WORTH_RETRYING = (408, 429, 502, 503, 504)
_PAGE = 1000


class Client:
    """Wherever a method takes `data`, it may be a data frame, a file's path, an array, a list of
    rows or of records, or a dict of views or of precomputed kernels. Options are the API's fields.
    Among them `view_files` is a list of paths, or a dict of names and paths or frames, and
    `gene_sets` a path, or a dict of names and members.

    A request that meets an outage or a full queue is sent up to `retries` more times. Training
    carries an idempotency key, so a repeat never makes a second model.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        timeout: float = 300,
        retries: int = 3,
        *,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        key = (
            api_key or os.environ.get("MKLSERVE_API_KEY") or os.environ.get("MKLSERVE_PREDICT_KEY")
        )
        headers = {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {}
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise errors.InvalidInputError(f"{url!r} is not a URL: {error}") from None
        self._http = httpx.Client(
            base_url=base, headers=headers, timeout=timeout, transport=transport
        )
        self._retries = retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def train(
        self,
        data: Any = None,
        y: Any = None,
        *,
        holdout_data: Any = None,
        wait: bool = True,
        progress: OnProgress | None = None,
        **options: Any,
    ) -> Model:
        """Train on `data`, with labels in `y` or in the column `target`; or on a `dataset_id`.

        With `wait`, returns the ready model or raises TrainingFailedError, and calls `progress`
        with the model about twice a second.
        """
        model = Model(**self._start("/train", study_body(data, y, options, holdout_data)))
        return self.wait(model.id, progress) if wait else model

    def wait(
        self, model_id: str, progress: OnProgress | None = None, timeout: float | None = None
    ) -> Model:
        return self._wait(Model, _path("models", model_id), progress, timeout)

    def compare(
        self, data: Any = None, y: Any = None, *, progress: OnProgress | None = None, **options: Any
    ) -> Comparison:
        """Run the defaults and the paper's nine methods over the same splits."""
        path = _path("comparisons", self._start("/comparisons", study_body(data, y, options))["id"])
        try:
            return self._wait(Comparison, path, progress, None)
        finally:
            self._send("DELETE", path)

    def predict(
        self,
        model: str | Model,
        data: Any = None,
        *,
        scores: bool = False,
        probabilities: bool = False,
        contributions: bool = False,
        **options: Any,
    ) -> Prediction:
        asked = {"scores": scores, "probabilities": probabilities, "contributions": contributions}
        body = body_of(data, {"model_id": _id(model), **asked, **options}, self._kernels_of(model))
        return Prediction(**self._send("POST", "/predict", **body).json())

    def model(self, model: str | Model) -> Model:
        return Model(**self._send("GET", _path("models", model)).json())

    def models(self, light: bool = False) -> list[Model]:
        """Newest first. With `light`, their columns and requests are left empty."""
        return [Model(**item) for item in self._list("models", light=light)]

    def kernel_weights(self, model: str | Model) -> KernelWeights:
        return KernelWeights(**self._send("GET", f"{_path('models', model)}/kernel-weights").json())

    def report(
        self,
        model: str | Model,
        rho: float = 1.0,
        delta: float = 0.05,
        specificity: float = 0.95,
        sensitivity: float | None = None,
    ) -> Report:
        given = {"rho": rho, "delta": delta, "specificity": specificity}
        given |= {"sensitivity": sensitivity} if sensitivity is not None else {}
        return Report(**self._send("GET", f"{_path('models', model)}/report", params=given).json())

    def versus(self, model: str | Model, other: str | Model) -> Versus:
        """The paired differences, on the samples that both held out."""
        path = _path("models", model) + _path("versus", other)
        return Versus(**self._send("GET", path).json())

    def report_html(self, model: str | Model) -> str:
        """One self-contained page."""
        return self._send("GET", f"{_path('models', model)}/report.html").text

    def inputs(self, model: str | Model) -> Inputs:
        return Inputs(**self._send("GET", f"{_path('models', model)}/inputs").json())

    def columns(
        self, model: str | Model, view: str | None = None, limit: int | None = None
    ) -> ColumnRanking:
        """The columns by their importance."""
        given = {name: value for name, value in (("view", view), ("limit", limit)) if value}
        return ColumnRanking(
            **self._send("GET", f"{_path('models', model)}/columns", params=given).json()
        )

    def out_of_fold(self, model: str | Model, repeat: int = 1) -> OutOfFoldTable:
        path = f"{_path('models', model)}/out-of-fold"
        return OutOfFoldTable(**self._send("GET", path, params={"repeat": repeat}).json())

    def export(self, model: str | Model, path: str | os.PathLike[str]) -> None:
        """Save a file that `mklserve.load` opens; or `joblib.load`, if its name ends in .joblib."""
        query = "?format=joblib" if Path(path).suffix == ".joblib" else ""
        Path(path).write_bytes(self._send("GET", f"{_path('models', model)}/export{query}").content)

    def import_model(
        self, path: str | os.PathLike[str], name: str | None = None, **options: Any
    ) -> Model:
        """Serve a file from `export`, or from an estimator's."""
        body = export_body(path, {"name": name, **options})
        return Model(**self._start("/models/import", body))

    def evaluate(
        self, model: str | Model, data: Any = None, y: Any = None, **options: Any
    ) -> Retest:
        """Test a model on labelled rows."""
        body = study_body(data, y, options, kernels=self._kernels_of(model))
        return Retest(**self._send("POST", f"{_path('models', model)}/evaluate", **body).json())

    def drift(self, model: str | Model, data: Any = None, **options: Any) -> Drift:
        """Whether rows differ from those that a model was trained on."""
        body = body_of(data, options, self._kernels_of(model))
        return Drift(**self._send("POST", f"{_path('models', model)}/drift", **body).json())

    def adapt(self, model: str | Model, data: Any = None, **options: Any) -> Model:
        """A new model that reads the scale of this cohort. `name` gives it one."""
        body, path = body_of(data, options, self._kernels_of(model)), _path("models", model)
        return Model(**self._send("POST", f"{path}/adapt", repeatable=False, **body).json())

    def names(self) -> list[NameState]:
        return [NameState(**item) for item in self._list("names")]

    def name(self, name: str) -> NameState:
        return NameState(**self._send("GET", _path("names", name)).json())

    def pin(self, name: str, model: str | Model) -> NameState:
        reply = self._send("PUT", _path("names", name), json={"model_id": _id(model)})
        return NameState(**reply.json())

    def unpin(self, name: str) -> None:
        self._send("DELETE", _path("names", name))

    def rollback(self, name: str, to: str | Model | None = None) -> NameState:
        """Pin the model that the name stood for before, which must be `to` if that is given."""
        path, expected = f"{_path('names', name)}/rollback", {"model_id": to and _id(to)}
        reply = self._send("POST", path, repeatable=False, json=expected)
        return NameState(**reply.json())

    def cancel(self, model: str | Model) -> Model:
        return Model(**self._send("POST", f"{_path('models', model)}/cancel").json())

    def delete(self, model: str | Model) -> None:
        self._send("DELETE", _path("models", model))

    def upload(self, data: Any, **options: Any) -> Dataset:
        """Store a data frame or a file, to train on by `dataset_id`."""
        body = study_body(data, None, options)
        return Dataset(**self._send("POST", "/datasets", repeatable=False, **body).json())

    def datasets(self) -> list[Dataset]:
        return [Dataset(**item) for item in self._list("datasets")]

    def delete_dataset(self, dataset_id: str) -> None:
        self._send("DELETE", _path("datasets", dataset_id))

    def health(self) -> Health:
        return Health(**self._send("GET", "/health").json())

    def _kernels_of(self, model: str | Model) -> Kernels:
        """Only the model can tell a new row's kernel values from its views."""

        def among(data: Any) -> Collection[str]:
            try:
                return self.inputs(model).kernels if matrices_of(data) else ()
            except errors.ForbiddenError:  # The key may only predict. Views are frames, as a rule.
                return [n for n, m in matrices_of(data).items() if not hasattr(m, "columns")]

        return among

    def _start(self, path: str, body: dict[str, Any]) -> Any:
        body["headers"] = {**body.get("headers", {}), "Idempotency-Key": uuid.uuid4().hex}
        return self._send("POST", path, **body).json()

    def _wait(
        self, kind: type[AnyJob], path: str, progress: OnProgress | None, timeout: float | None
    ) -> AnyJob:
        start = time.monotonic()
        while True:
            job = kind(**self._send("GET", path, params={"wait": 0.5}).json())
            if progress:
                progress(job)
            if job.status == "ready":
                return job
            if job.ended:
                raise errors.TrainingFailedError(job.error or f"Job {job.id} was cancelled.")
            if timeout is not None and time.monotonic() - start > timeout:
                raise errors.NotReadyError(
                    f"Job {job.id} is still {job.status} after {timeout:g} s."
                )

    def _list(self, collection: str, **query: bool) -> list[Any]:
        items: list[Any] = []
        while True:
            page = self._send(
                "GET", f"/{collection}", params={"limit": _PAGE, "offset": len(items), **query}
            ).json()
            items += page[collection]
            if len(page[collection]) < _PAGE:
                return items

    def _send(
        self, method: str, path: str, repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        maybe_done = False
        for attempt in range(self._retries + 1):
            pause = 0.5 * 2**attempt
            try:
                reply = self._http.request(method, path, **request)
            except httpx.TransportError as error:
                failure: errors.MKLServeError = errors.UnavailableError(
                    f"Cannot reach the server at {self._http.base_url}: {error}"
                )
                maybe_done = maybe_done or not isinstance(error, httpx.ConnectError)
            else:
                if reply.is_success or (
                    maybe_done and method == "DELETE" and reply.status_code == 404
                ):
                    return reply
                failure = _error(reply)
                if reply.status_code not in _WORTH_RETRYING:
                    break
                maybe_done = maybe_done or reply.status_code >= 500
                asked = reply.headers.get("Retry-After", "")
                pause = max(pause, min(int(asked), 60)) if asked.isdigit() else pause
            if attempt == self._retries or (maybe_done and not repeatable):
                break
            time.sleep(pause)
        raise failure


def _error(reply: httpx.Response) -> errors.MKLServeError:
    try:
        problem = Problem.model_validate_json(reply.content)
        return _ERRORS.get(problem.code, errors.MKLServeError)(problem.notice or problem.detail)
    except ValueError:
        return errors.UnavailableError(
            f"{reply.url} answered {reply.status_code}, and not as mklserve does."
        )


def _id(model: str | Model) -> str:
    return model if isinstance(model, str) else model.id


def _path(collection: str, item: str | Model) -> str:
    if not _id(item).strip("."):  # It would address the collection, or its parent.
        raise errors.InvalidInputError(f"{item!r} is not an id or a name.")
    return f"/{collection}/{quote(_id(item), safe='')}"
