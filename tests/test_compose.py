"""docker-compose.yml, checked by Compose itself and then run as local processes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mklserve.settings import Settings
from tests.api.test_main_job import TINY
from tests.harness import Process, Server, environment, eventually, free_port, require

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
    assert {f"MKLSERVE_{name.upper()}" for name in Settings.model_fields} - {*given} == {
        "MKLSERVE_STORAGE_URL"
    }


def test_its_commands_and_environment_work(services, postgres, site):
    given = services["postgres"]["environment"]
    postgres.execute(
        f"CREATE ROLE composed LOGIN PASSWORD '{given['POSTGRES_PASSWORD']}'",
        f"CREATE DATABASE {given['POSTGRES_DB']} OWNER composed",
    )
    postgres.require_password("composed")
    port, programs = free_port(), Path(sys.executable).parent

    def local(text):
        """What the containers' network, volume and PATH would provide."""
        text = text.replace("8000", str(port)).replace("0.0.0.0", "127.0.0.1")
        text = text.replace("mklserve@postgres:5432", f"composed@127.0.0.1:{postgres.port}")
        return {
            "/data": str(site.data_dir),
            "mklserve": str(programs / text),
            "python": sys.executable,
        }.get(text, text)

    def env(name):
        return environment(
            **{key: local(value) for key, value in services[name]["environment"].items()}
        )

    def command(name):
        return [local(word) for word in services[name]["command"]]

    def healthy(name):
        test = [local(word) for word in services[name]["healthcheck"]["test"][1:]]
        return subprocess.run(test, env=env(name), capture_output=True).returncode == 0

    api = Server(env("api"), site.folder / "api.log", port=port, command=command("api"))
    site.processes.append(api)
    assert (healthy("api"), healthy("worker")) == (True, False)
    site.processes += [
        Process(command("worker"), env("worker"), site.folder / "worker.log") for _ in range(3)
    ]
    eventually(lambda: api.get("/health").json()["workers"] == 3)
    assert healthy("worker")
    assert api.predict(api.train(TINY)["id"], X=[[6, 6]])["predictions"] == ["b"]
