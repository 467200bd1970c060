"""Everything that an operation needs, opened once a process."""

from dataclasses import fields

from mklserve.data.limits import Limits
from mklserve.service.cache import ModelCache
from mklserve.settings import Settings
from mklserve.store.database import Database
from mklserve.store.datasets import Datasets
from mklserve.store.files import Files
from mklserve.store.jobs import Jobs
from mklserve.store.queue import Queue
from mklserve.store.workers import Workers


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = Limits(**{f.name: getattr(settings, f.name) for f in fields(Limits)})
        self.database = Database(settings)
        self.database.migrate()
        self.queue = Queue(self.database)
        self.jobs = Jobs(self.database, self.queue)
        self.datasets = Datasets(self.database)
        self.workers = Workers(self.database)
        self.files = Files(settings)
        self.cache = ModelCache(settings.model_cache_mb * 2**20)

    def close(self) -> None:
        self.database.close()
