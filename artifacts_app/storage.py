"""The default storage backend."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage

STAGING = "staging"
FLUSHING_THREADS = 4

_flush_later: ContextVar[Callable[[Path], None] | None] = ContextVar("flush_later", default=None)


@contextmanager
def flushing_meanwhile() -> Iterator[None]:
    """Files saved inside are safely on the disk at its end. Commit their rows only after it."""
    flushes: list[Future[None]] = []
    with ThreadPoolExecutor(FLUSHING_THREADS) as threads:
        token = _flush_later.set(lambda path: flushes.append(threads.submit(_flush, path)))
        try:
            yield
        finally:
            _flush_later.reset(token)
    for flush in flushes:
        flush.result()


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


class AtomicFileSystemStorage(FileSystemStorage):
    """A file appears whole or not at all, and replaces any other of its name."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    @cached_property
    def _real_location(self) -> str:
        return os.path.realpath(self.location).rstrip(os.sep) + os.sep

    def path(self, name: str) -> str:
        path = super().path(name)
        if not (os.path.realpath(path) + os.sep).startswith(self._real_location):
            raise PermissionError(f"{name} is a link that leads out of the artifact store")
        return path

    def staging_folder(self) -> Path:
        """On the same volume as the files, so that moving one in is a rename."""
        folder = Path(self.path(STAGING))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def _save(self, name: str, content: "File[Any]") -> str:
        folder, _, leaf = name.rpartition("/")
        target = Path(self.path(folder), leaf)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if hasattr(content, "temporary_file_path"):
            content.close()
            Path(content.temporary_file_path()).replace(target)
            return name
        handle, temporary = tempfile.mkstemp(dir=self.staging_folder())
        try:
            with os.fdopen(handle, "wb") as file:
                shutil.copyfileobj(content, file)
            if flush_later := _flush_later.get():
                flush_later(Path(temporary).replace(target))
            else:
                _flush(Path(temporary))
                Path(temporary).replace(target)
        finally:
            Path(temporary).unlink(missing_ok=True)
        return name
