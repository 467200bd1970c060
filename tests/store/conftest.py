from contextlib import closing

import pytest

from mklserve.service.context import Context
from mklserve.settings import Settings


@pytest.fixture
def context(tmp_path, backend, monkeypatch):
    for name in filter(str.isupper, backend):
        monkeypatch.setenv(name, backend[name])
    settings = {name: value for name, value in backend.items() if name.islower()}
    with closing(Context(Settings(data_dir=tmp_path, **settings))) as opened:
        yield opened


@pytest.fixture
def local(tmp_path):
    with closing(Context(Settings(data_dir=tmp_path, model_cache_mb=2))) as opened:
        yield opened
