"""Files in a folder or an object store. A file is whole or absent, and is verified when read.

Paths are made of ids that the service generates; nothing that a user wrote becomes one.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

import fsspec

from mklserve.errors import InvalidInputError, UnavailableError
from mklserve.settings import Settings

Result = TypeVar("Result")


class DamagedFileError(Exception):
    """A file is missing, or is not what was written."""


def checksum_of(file: IO[bytes]) -> str:
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


class Files:
    def __init__(self, settings: Settings, patience: float = 0) -> None:
        """`patience` is how many seconds of an outage a read or a write waits out."""
        self._patience = patience
        try:
            url = settings.storage_url or settings.data_dir.resolve()
            self._system, self._root = fsspec.url_to_fs(str(url), use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InvalidInputError(
                f"MKLSERVE_STORAGE_URL cannot be used: {error}. For s3://, install mklserve's s3 "
                "extra."
            ) from None
        self._local = "file" in self._system.protocol

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise DamagedFileError("is missing") from None
        except Exception as error:  # Each object store's library has errors of its own.
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            raise UnavailableError(f"The storage is unavailable: {cause}.") from error

    def _patiently(self, operation: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                with self._reaching():
                    return operation()
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(1)

    def write(self, path: str, content: IO[bytes]) -> str:
        """Store the whole of `content`, and return its checksum."""
        checksum, target = checksum_of(content), f"{self._root}/{path}"

        def store() -> None:
            content.seek(0)
            if self._local:
                _write_atomically(Path(target), content)
            else:  # An object appears only when its upload completes.
                with self._system.open(target, "wb") as file:
                    shutil.copyfileobj(content, file)

        try:
            self._patiently(store)
        except DamagedFileError:
            raise UnavailableError(
                "The storage is unavailable: its folder or bucket is missing."
            ) from None
        return checksum

    @contextmanager
    def read(self, path: str, checksum: str) -> Iterator[IO[bytes]]:
        source = f"{self._root}/{path}"
        with ExitStack() as opened:

            def fetch() -> tuple[IO[bytes], str]:
                file: IO[bytes]
                if self._local:
                    file = opened.enter_context(Path(source).open("rb"))
                else:
                    file = opened.enter_context(tempfile.TemporaryFile())
                    with self._system.open(source, "rb") as remote:
                        shutil.copyfileobj(remote, file)
                return file, checksum_of(file)

            file, found = self._patiently(fetch)
            if found != checksum:
                raise DamagedFileError("is corrupt: its checksum does not match")
            yield file

    def clear(self, folder: str, keep: str | None = None) -> None:
        """Delete what is in a folder. A file that is left behind only wastes space."""
        root = f"{self._root}/{folder}"
        with suppress(DamagedFileError, UnavailableError), self._reaching():
            for path in self._system.find(root):
                if keep is None or not path.endswith(keep):
                    with suppress(FileNotFoundError):
                        self._system.rm_file(path)
            if self._local and keep is None:
                Path(root).rmdir()


def _write_atomically(target: Path, content: IO[bytes]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    try:
        with partial.open("wb") as file:
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    if os.name == "posix":  # A new name lasts only once its folder is on disk too.
        for folder in (target.parent, target.parent.parent):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
