"""The commands on the local data folder, with no server. Each imports only what it needs, since
the API and the learning core take seconds to load."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

import httpx

from mklserve.cli.backend import Backend, Options, Progress
from mklserve.data.limits import enforce
from mklserve.options import parse
from mklserve.schemas import CompareRequest, Comparison, Model, TrainRequest
from mklserve.service import listing
from mklserve.service.context import Context
from mklserve.settings import load_settings

if TYPE_CHECKING:
    from mklserve.service.uploads import Uploads

_ALL = 2**31 - 1


class _InProcess(httpx.BaseTransport):
    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def _api(self) -> httpx.ASGITransport:
        from mklserve.api.server import create_app

        return httpx.ASGITransport(create_app(self._context))

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        async def exchange() -> httpx.Response:
            reply = await self._api.handle_async_request(request)
            return httpx.Response(reply.status_code, content=await reply.aread())

        return asyncio.run(exchange())


class Local(Backend):
    """Jobs run in the foreground, so that they need no worker, and Ctrl-C leaves nothing behind."""

    def __init__(self) -> None:
        self._context = Context(load_settings().model_copy(update={"api_key": None}))
        super().__init__("localhost", retries=0, transport=_InProcess(self._context))

    def close(self) -> None:
        self._context.close()

    def models(self, light: bool = False) -> list[Model]:
        return listing.page(self._context, _ALL, 0, light=light).models

    def run_training(self, files: Options, options: Options, progress: Progress) -> Model:
        from mklserve.service import jobs, planning

        request = parse(TrainRequest, options)
        with self._uploads(files) as uploads:
            work = planning.plan_training(self._context, request, uploads)
        return jobs.train_here(self._context, work, request.name, progress)

    def run_comparison(self, files: Options, options: Options, progress: Progress) -> Comparison:
        from mklserve.service import jobs, planning

        with self._uploads(files) as uploads:
            work = planning.plan_comparison(self._context, parse(CompareRequest, options), uploads)
        return jobs.compare_here(self._context, work, progress)

    @contextmanager
    def _uploads(self, files: Options) -> Iterator["Uploads"]:
        from mklserve.service.uploads import Uploads

        with ExitStack() as stack:

            def opened(path: Path) -> IO[bytes]:
                if not path.is_file():  # A pipe such as /dev/stdin, which a reader cannot seek in.
                    return io.BytesIO(path.read_bytes())
                limit = self._context.settings.max_upload_mb
                enforce(path.stat().st_size / 2**20, limit, "MB", "max_upload_mb")
                return stack.enter_context(path.open("rb"))

            views = {name: opened(path) for name, path in files["view_files"].items()}
            paths = map(files.get, ("data", "gene_sets", "holdout_data"))
            file, gene_sets, holdout = (path and opened(path) for path in paths)
            yield Uploads(file, views, gene_sets, holdout)
