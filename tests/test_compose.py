"""docker-compose.yml, as Compose reads it. `make test-containers` runs it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from mklserve.settings import Settings
from tests.harness import environment, require

PASSWORD = "p@ss/w%rd:#1"


@pytest.fixture(scope="module")
def services():
    compose = require(shutil.which("docker-compose"), "docker-compose is not installed")
    output = subprocess.check_output(
        [compose, "config", "--format", "json"],
        cwd=Path(__file__).parents[1],
        env=environment(POSTGRES_PASSWORD=PASSWORD, MKLSERVE_MEMORY_LIMIT_MB="3000"),
    )
    return json.loads(output)["services"]


def test_only_the_api_is_published_and_only_on_loopback(services):
    published = [
        (name, port["host_ip"], port["published"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert published == [("api", "127.0.0.1", "8000")]
    assert all(service["healthcheck"] and service["volumes"] for service in services.values())
    assert "container_name" not in services["worker"]  # It would forbid --scale.


def test_the_settings_are_passed_on(services):
    given = services["worker"]["environment"]
    assert given["MKLSERVE_MEMORY_LIMIT_MB"] == "3000"
    assert {f"MKLSERVE_{name.upper()}" for name in Settings.model_fields} <= {*given}
