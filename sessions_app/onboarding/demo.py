"""Adds and removes the demo sessions."""

import shutil
from pathlib import Path

from kramweb.core import jobs
from kramweb.core.access import Actor
from kramweb.core.models import Job
from sessions_app.ingest.places import demo_folder
from sessions_app.ingest.removal import purge_sessions
from sessions_app.ingest.sync import import_roots, sync_lock
from sessions_app.models import Session, Source, SuggestedTitle


def add_demo(actor: Actor) -> Job:
    return add_demo_job.enqueue(actor, sync_lock(actor.user_id))


def remove_demo(actor: Actor) -> Job:
    return remove_demo_job.enqueue(actor, sync_lock(actor.user_id))


@jobs.kind("add-demo")
def add_demo_job(run: jobs.Run) -> jobs.Json:
    from sessions_app.demo import write_demo

    folder = _folder(run)
    if not folder.exists():
        # Whole or not at all, since the files are dated by the day they are written.
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        write_demo(draft)
        draft.rename(folder)
    return import_roots(run, [folder]).as_json()


@jobs.kind("remove-demo")
def remove_demo_job(run: jobs.Run) -> jobs.Json:
    folder, owner_id = _folder(run), run.actor.user_id
    purge_sessions(Session.objects.filter(owner_id=owner_id, is_demo=True))
    Source.objects.filter(owner_id=owner_id, path__startswith=str(folder)).delete()
    SuggestedTitle.objects.filter(owner_id=owner_id, folder__startswith=str(folder)).delete()
    shutil.rmtree(folder, ignore_errors=True)
    return {}


def _folder(run: jobs.Run) -> Path:
    return demo_folder() / str(run.actor.user_id)
