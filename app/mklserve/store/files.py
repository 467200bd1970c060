"""Files in a folder or an object store. A file is whole or absent, and is verified when read.

Paths are made of ids that the service generates; nothing that a user wrote becomes one.
"""

import hashlib
import io
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar, cast

import fsspec

from mklserve.errors import InvalidInputError, UnavailableError
from mklserve.settings import Settings
from mklserve.store.deadlines import Breaker, Probe, in_background, while_progressing

Result = TypeVar("Result")
Progress = Callable[[], None]

_SILENCE_SECONDS = 7
_BLOCK_BYTES = 5 * 2**20  # The least that S3 takes.


class DamagedFileError(Exception):
    """A file is missing, or is not what was written."""


class StoredFile(NamedTuple):
    path: str
    checksum: str


def checksum_of(file: IO[bytes]) -> str:
    file.seek(0)
    digest = hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256")
    file.seek(0)
    return digest.hexdigest()


class Files:
    def __init__(self, settings: Settings, patience: float = 0) -> None:
        """`patience` is how many seconds of an outage a read or a write waits out."""
        self._patience = patience
        try:
            self._system, self._root = _file_system(
                str(settings.storage_url or settings.data_dir.resolve())
            )
        except (ImportError, ValueError) as error:
            raise InvalidInputError(
                f"MKLSERVE_STORAGE_URL cannot be used: {error}. For s3://, install mklserve's s3 "
                "extra."
            ) from None
        self._local = "file" in self._system.protocol
        self.probe = Probe(lambda: self._once(self._try_writing, None))
        self._breaker = Breaker("storage", self.probe)

    def _once(self, operation: Callable[[Progress], Result], probe: Probe | None) -> Result:
        try:
            if self._local:
                return operation(lambda: None)
            return while_progressing(operation, _SILENCE_SECONDS, probe)
        except DamagedFileError:
            raise
        except Exception as error:  # Each object store's library has errors of its own.
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            raise UnavailableError(f"The storage is unavailable: {cause}.") from error

    def _patiently(self, operation: Callable[[Progress], Result]) -> Result:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                with self._breaker.guard():
                    return self._once(operation, self.probe)
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(1)

    def _try_writing(self, progress: Progress) -> None:
        if self._local:
            Path(self._root).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._root, buffering=0) as file:
                file.write(b"probe")
        else:
            self._system.pipe_file(f"{self._root}/.probe", b"probe")
            self._system.rm_file(f"{self._root}/.probe")

    def write(self, path: str, content: IO[bytes]) -> str:
        """Store the whole of `content`, and return its checksum."""
        checksum, target, reading = checksum_of(content), f"{self._root}/{path}", threading.Lock()

        def block_at(start: int) -> bytes:
            with reading:  # An attempt that was given up on may still be at work.
                content.seek(start)
                return content.read(_BLOCK_BYTES)

        def store(progress: Progress) -> None:
            if self._local:
                return _write_atomically(Path(target), content)
            # An object appears only when its upload completes.
            file = self._system.open(target, "wb", block_size=_BLOCK_BYTES)
            try:
                while block := block_at(file.tell()):
                    file.write(block)
                    progress()
                file.close()
            except Exception:
                file.closed = True  # To close it would store what was written before the error.
                in_background(file.discard)
                raise
            return None

        self._patiently(store)
        return checksum

    @contextmanager
    def read(self, path: str, checksum: str) -> Iterator[IO[bytes]]:
        source = f"{self._root}/{path}"
        with ExitStack() as opened:

            def fetch(progress: Progress) -> tuple[IO[bytes], str]:
                file: IO[bytes]
                try:
                    if self._local:
                        file = opened.enter_context(Path(source).open("rb"))
                    else:
                        file = opened.enter_context(tempfile.TemporaryFile())
                        with self._system.open(source, "rb", cache_type="none") as remote:
                            while block := remote.read(_BLOCK_BYTES):
                                file.write(block)
                                progress()
                except FileNotFoundError:
                    raise DamagedFileError("is missing") from None
                return file, checksum_of(file)

            file, found = self._patiently(fetch)
            if found != checksum:
                raise DamagedFileError("is corrupt: its checksum does not match")
            yield file

    def clear(self, folder: str, keep: str | None = None) -> None:
        """Delete what is in a folder."""
        root = f"{self._root}/{folder}"

        def remove(progress: Progress) -> None:
            for path in self._system.find(root):
                if keep is None or not path.endswith(keep):
                    with suppress(FileNotFoundError):
                        self._system.rm_file(path)
                    progress()
            if self._local and keep is None:
                with suppress(FileNotFoundError):
                    Path(root).rmdir()

        self._patiently(remove)

    def last_changes(self, area: str) -> dict[str, float]:
        """For each folder in `area`, when a file in it was last written."""
        root, latest = f"{self._root}/{area}", dict[str, float]()

        def survey(progress: Progress) -> None:
            for folder, _, files in self._system.walk(root):
                for path in (f"{folder}/{name}" for name in files if folder != root):
                    with suppress(FileNotFoundError):
                        name = path.removeprefix(f"{root}/").partition("/")[0]
                        changed = self._system.modified(path).timestamp()
                        latest[name] = max(changed, latest.get(name, 0))
                progress()

        self._patiently(survey)
        return latest


def _file_system(url: str) -> tuple[Any, str]:
    if url.startswith(("s3://", "s3a://")):
        from mklserve.store.s3 import BoundedS3

        return BoundedS3(), url.partition("://")[2].rstrip("/")
    system, root = fsspec.url_to_fs(url, use_listings_cache=False)
    return system, root


def _write_atomically(target: Path, content: IO[bytes]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    try:
        with partial.open("wb") as file:
            content.seek(0)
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
