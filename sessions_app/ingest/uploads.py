"""Files that the user drops on a page. They wait in the data folder until they are archived."""

import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import SuspiciousFileOperation
from django.core.files.storage import FileSystemStorage
from django.core.files.uploadedfile import UploadedFile
from django.utils.text import get_valid_filename

from core_app import jobs, limits
from core_app.access import Actor
from core_app.errors import KramwebError, TooLarge
from core_app.home import home
from core_app.models import Job
from core_app.shapes import Json
from sessions_app.ingest.sync import import_roots, sync_lock

ARRIVING_SECONDS = 3600


def upload_folder() -> Path:
    return home() / "uploads"


def import_uploads(
    actor: Actor, files: Sequence["UploadedFile[bytes]"], *, restore: bool = False
) -> Job:
    if not files:
        raise KramwebError("Choose at least one file to import.")
    for file in files:
        if (file.size or 0) > limits.UPLOAD_BYTES:
            raise TooLarge(f"{file.name} is larger than the limit of 1 GiB.")
    batch = secrets.token_hex(8)
    storage = FileSystemStorage(upload_folder() / batch)
    for file in files:
        storage.save(_safe_name(file.name or ""), file)
    return upload_job.enqueue(actor, sync_lock(actor.user_id), batch=batch, restore=restore)


def _safe_name(name: str) -> str:
    try:
        return get_valid_filename(name)[-80:]
    except SuspiciousFileOperation:
        return "upload"


@jobs.kind("upload")
def upload_job(run: jobs.Run, batch: str, restore: bool = False) -> Json:
    folder = upload_folder() / batch
    try:
        report = import_roots(run, sorted(folder.glob("*")), named=True, restore=restore)
    except KramwebError:  # the job is not started again
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)
    for failure in (*report.failed, *report.warnings):
        failure.path = Path(failure.path).name
    return report.as_json()


def remove_abandoned() -> None:
    """The files of uploads that failed or were cancelled."""
    folders = list(upload_folder().glob("*"))
    upload_jobs = Job.objects.filter(kind=upload_job.name)
    by_batch = {job.arguments["batch"]: job for job in upload_jobs} if folders else {}
    for folder in folders:
        with suppress(FileNotFoundError):
            job = by_batch.get(folder.name)
            # The job is made once all its files are saved.
            if job.is_finished if job else time.time() - folder.stat().st_mtime > ARRIVING_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
