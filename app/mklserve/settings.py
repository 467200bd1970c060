"""Every setting, read from the environment variable MKLSERVE_<NAME>."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from mklserve.errors import InvalidInputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MKLSERVE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("models")
    database_url: SecretStr | None = None
    storage_url: str | None = None

    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None
    allow_open_access: bool = False
    allowed_hosts: str = ""

    max_upload_mb: PositiveFloat = 1024
    max_json_mb: PositiveFloat = 256
    max_unpacked_mb: PositiveFloat = 2048
    max_rows: PositiveInt = 5_000_000
    max_columns: PositiveInt = 1_000_000
    max_cells: PositiveInt = 200_000_000
    max_classes: PositiveInt = 1000
    max_kernels: PositiveInt = 1000
    max_grid: PositiveInt = 500
    max_fits: PositiveInt = 10_000
    max_queue: PositiveInt = 1000

    body_timeout_seconds: PositiveFloat = 30
    job_timeout_seconds: PositiveFloat = 6 * 3600
    worker_timeout_seconds: PositiveFloat = 20
    sweep_after_seconds: PositiveFloat = 3600

    memory_limit_mb: PositiveFloat | None = None
    kernel_memory_mb: PositiveFloat = 3000
    model_cache_mb: PositiveFloat = 512

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"MKLSERVE_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise InvalidInputError(" ".join(problems)) from None
