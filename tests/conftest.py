from contextlib import closing

import pytest
from hypothesis import settings

from mklserve.service.examples import example_csv
from mklserve.service.warmup import warm_training
from tests.harness import Site
from tests.services import ObjectStore, Postgres

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"postgres", "object_store", "browser"} & {
            *item.fixturenames
        } or "postgres-and-s3" in item.name:
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Compile once, here, rather than in every process that the tests start."""
    warm_training()


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    with closing(ObjectStore(tmp_path_factory.mktemp("s3"))) as store:
        yield store


@pytest.fixture(params=["sqlite", "postgres-and-s3"])
def backend(request):
    """The settings of each way to keep state."""
    if request.param == "sqlite":
        return {}
    database = request.getfixturevalue("postgres").new_database()
    return {"database_url": database, **request.getfixturevalue("object_store").new_folder()}


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as installation:
        yield installation


@pytest.fixture
def any_site(site, backend):
    site.settings |= backend
    return site


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all the tests that neither break it nor change its settings."""
    with closing(Site(tmp_path_factory.mktemp("server"))) as installation:
        yield installation.server()


@pytest.fixture(scope="session")
def iris_csv():
    return example_csv("iris").encode()


@pytest.fixture(scope="session")
def iris(server, iris_csv):
    """A tuned model on the shared server."""
    return server.train(file=iris_csv, name="shared iris")
