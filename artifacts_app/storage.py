"""The default storage backend."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage

STAGING = "staging"


class AtomicFileSystemStorage(FileSystemStorage):
    """A file appears whole or not at all, and replaces any other of its name."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def path(self, name: str) -> str:
        path = super().path(name)
        if not Path(path).resolve().is_relative_to(Path(self.location).resolve()):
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
                file.flush()
                os.fsync(handle)
            Path(temporary).replace(target)
        finally:
            Path(temporary).unlink(missing_ok=True)
        return name
