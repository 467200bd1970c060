"""The commands go through a Client: to a server, or to the same API in this process."""

from collections.abc import Callable
from typing import Any

from mklserve.client import Client
from mklserve.options import parse
from mklserve.schemas import CompareRequest, Comparison, Model, TrainRequest

Options = dict[str, Any]
Progress = Callable[[float, str], None]


class Backend(Client):
    """`files` are the Client's arguments that are paths. Options are checked before any is sent."""

    def run_training(self, files: Options, options: Options, progress: Progress) -> Model:
        parse(TrainRequest, options)
        model = self.train(**files, wait=False, **options)
        try:
            return self.wait(model.id, lambda job: progress(job.progress, job.stage or job.status))
        except KeyboardInterrupt:
            self.cancel(model)
            raise

    def run_comparison(self, files: Options, options: Options, progress: Progress) -> Comparison:
        parse(CompareRequest, options)
        return self.compare(
            **files, progress=lambda job: progress(job.progress, job.stage or job.status), **options
        )
