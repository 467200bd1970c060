"""Everything that an operation needs, opened once a process."""

from dataclasses import fields
from functools import partial

from mklserve.data.limits import Limits
from mklserve.service.cache import ModelCache
from mklserve.service.tally import Tally
from mklserve.settings import Settings
from mklserve.store.counters import try_writing
from mklserve.store.database import Database
from mklserve.store.datasets import DatasetStore
from mklserve.store.deadlines import Probe
from mklserve.store.files import Files
from mklserve.store.jobs import JobStore
from mklserve.store.migrating import migrate
from mklserve.store.names import NameStore
from mklserve.store.orphans import OrphanStore
from mklserve.store.parts import PartStore
from mklserve.store.queue import Queue
from mklserve.store.workers import WorkerStore


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = Limits(**{f.name: getattr(settings, f.name) for f in fields(Limits)})
        self.database = Database(settings)
        migrate(self.database)
        self.queue = Queue(self.database)
        self.jobs = JobStore(self.database, self.queue)
        self.parts = PartStore(self.database, self.queue)
        self.datasets = DatasetStore(self.database)
        self.names = NameStore(self.database)
        self.orphans = OrphanStore(self.database)
        self.workers = WorkerStore(self.database)
        self.files = Files(settings)
        self.cache = ModelCache(settings.model_cache_mb * 2**20)
        self.tally = Tally()
        self.write_probe = Probe(partial(try_writing, self.database))

    def close(self) -> None:
        self.database.close()
