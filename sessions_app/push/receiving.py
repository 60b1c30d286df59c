"""The server's side of a push: it collects bytes, and a job imports them."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from core_app import bulk, jobs
from core_app.access import Actor
from core_app.compression import compress, decompress
from core_app.errors import Conflict, Forbidden, KramwebError
from core_app.shapes import Json
from core_app.text import column_text
from sessions_app.ingest.excluded import ExcludedSessions
from sessions_app.ingest.planning import Planner, task_for
from sessions_app.ingest.report import SyncReport
from sessions_app.ingest.sources import outdated
from sessions_app.ingest.sync import SyncRunner, sync_lock
from sessions_app.models import PushedBlock, Source
from sessions_app.models.source import PUSHED_PREFIX
from sessions_app.push import side_files
from sessions_app.push.names import push_name
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.packing.shapes import ReadTask
from sessions_app.storage import scrubbing
from sessions_app.storage.archive import iter_source, side_files_of


class HeldFile(NamedTuple):
    """How much of a file the server has."""

    name: str
    size: int
    checksum: int
    complete: bool  # its last bytes arrived
    error: str = ""


def _prefix(actor: Actor) -> str:
    if not actor.pushes:
        raise Forbidden("This token may not push; make one with `kramweb token create --push`.")
    # No folder has this name, so a reader that looks beside the file finds nothing.
    return f"{PUSHED_PREFIX}{actor.client}/"


def _sources(owner_id: int) -> QuerySet[Source]:
    return Source.objects.filter(owner_id=owner_id).exclude(state=Source.State.SUPERSEDED)


def held_files(actor: Actor) -> list[HeldFile]:
    prefix, held = _prefix(actor), {}
    sources = _sources(actor.user_id).filter(path__startswith=prefix).exclude(fingerprint="")
    _ask_again_if_no_longer_excluded(sources)
    for path, fingerprint, state, reason in sources.values_list(
        "path", "fingerprint", "state", "reason"
    ):
        size, checksum = map(int, fingerprint.split(":"))
        error = reason if state == Source.State.FAILED else ""
        held[path] = HeldFile(path.removeprefix(prefix), size, checksum, True, error)
    waiting = PushedBlock.objects.filter(
        owner_id=actor.user_id, path__startswith=prefix, side_file=""
    )
    for block in waiting.defer("data").order_by("offset"):
        name = block.path.removeprefix(prefix)
        held[block.path] = HeldFile(name, block.end, block.checksum, block.is_last)
    return sorted(held.values())


def _ask_again_if_no_longer_excluded(sources: QuerySet[Source]) -> None:
    """Clear the fingerprints of files that are wanted again, so that the client resends them."""
    if refused := list(sources.filter(state=Source.State.EXCLUDED).values_list("pk", "reason")):
        rules = ExcludedSessions().rules
        if wanted := [pk for pk, folder in refused if not rules.match(folder)]:
            Source.objects.filter(pk__in=bulk.listed(wanted)).update(fingerprint="")


def held_side_files(actor: Actor) -> list[side_files.HeldSideFiles]:
    prefix = _prefix(actor)
    blocks = PushedBlock.objects.filter(owner_id=actor.user_id, path__startswith=prefix)
    sources = _sources(actor.user_id).filter(path__startswith=prefix)
    return side_files.held(actor.user_id, sources, blocks, prefix)


@transaction.atomic
def receive(
    actor: Actor,
    name: str,
    offset: int,
    data: bytes,
    *,
    is_last: bool,
    modified_at: datetime,
    side_file: str = "",
    tool: str = "",
) -> HeldFile:
    """Add bytes at the end of what the server holds. Offset 0 starts the file anew."""
    name = push_name(name)
    path = _prefix(actor) + name
    if not name or not (data or (side_file and not offset and is_last)):
        raise KramwebError("A push needs a file name and at least one byte.")
    if side_file:
        side_files.check(side_file, offset, data, is_last=is_last)
    User.objects.select_for_update(no_key=True).get(pk=actor.user_id)  # one writer at a time
    waiting = PushedBlock.objects.filter(owner_id=actor.user_id, path=path, side_file=side_file)
    if offset == 0:
        waiting.delete()
    size, checksum = _end_of(actor.user_id, path, side_file) if offset else (0, 0)
    if offset != size:
        raise Conflict(f"The server can add to {name} at byte {size}, or start it again at 0.")
    block = PushedBlock.objects.create(
        owner_id=actor.user_id,
        path=path,
        side_file=side_file,
        tool=column_text(tool),
        offset=offset,
        end=offset + len(data),
        checksum=zlib.crc32(data, checksum),
        is_last=is_last,
        modified_at=modified_at,
        data=compress(data),
    )
    if is_last:
        import_pushed.enqueue(Actor(actor.user_id), sync_lock(actor.user_id))
    return HeldFile(name, block.end, block.checksum, is_last)


def _end_of(owner_id: int, path: str, side_file: str) -> tuple[int, int]:
    waiting = PushedBlock.objects.filter(owner_id=owner_id, path=path, side_file=side_file)
    if end := waiting.order_by("offset").values_list("end", "checksum").last():
        return end
    source = _sources(owner_id).filter(path=path, state=Source.State.READ).first()
    if source is None or side_file:
        return 0, 0
    return source.offset + len(source.tail), zlib.crc32(source.tail, source.checksum)


@jobs.kind("import-pushed")
def import_pushed(run: jobs.Run) -> Json:
    owner_id, report = run.actor.user_id, SyncReport()
    complete = PushedBlock.objects.filter(owner_id=owner_id, is_last=True).defer("data")
    newest = {block.path: block for block in complete.filter(side_file="").order_by("offset")}
    outdated = _outdated().filter(owner_id=owner_id).values_list("path", flat=True)
    paths = list(dict.fromkeys([*newest, *complete.values_list("path", flat=True), *outdated]))
    syncing, planner = SyncRunner(run, report), Planner(owner_id, report, named=True)
    syncing.merge_split_sessions()
    planner.load_known(paths)
    for path in paths:
        waiting = side_files.WaitingSideFiles(owner_id, path)
        with tempfile.TemporaryDirectory(prefix="kramweb-push-") as folder:
            if path in newest:
                _import_log(syncing, planner, newest[path], waiting, Path(folder))
            else:
                _read_again(syncing, path, waiting, Path(folder))
        source = _sources(owner_id).filter(path=path).first()
        waiting.discard(source, sent_before=newest[path].pk if path in newest else 0)
    refused = (Source.State.DELETED, Source.State.EXCLUDED)
    if _sources(owner_id).filter(path__in=bulk.listed(paths), state__in=refused).exists():
        scrubbing.note_erasure()  # their bytes waited in the database
    syncing.finish()
    return report.as_json()


def _import_log(
    syncing: SyncRunner,
    planner: Planner,
    last: PushedBlock,
    waiting: side_files.WaitingSideFiles,
    folder: Path,
) -> None:
    # Only up to this block, as the client may start sending the file anew meanwhile.
    used = PushedBlock.objects.filter(
        owner_id=last.owner_id, path=last.path, side_file="", pk__lte=last.pk
    )
    source = _sources(last.owner_id).filter(path=last.path).first()
    task = ReadTask(
        owner_id=last.owner_id,
        path=last.path,
        stand_in=os.fsencode(folder / "log"),
        fingerprint=f"{last.end}:{last.checksum}",
        size=last.end,
        modified=last.modified_at.timestamp(),
        reads_again=source is not None and waiting.add_to(side_files_of(source)),
    )
    if planner.is_due(task) and _assemble(task.file, last, used):
        waiting.hand_to(task, folder)
        syncing.read_here(task)
        syncing.settle()
    used.delete()


def _read_again(
    syncing: SyncRunner, path: str, waiting: side_files.WaitingSideFiles, folder: Path
) -> None:
    """Read a pushed log's archive again if side files came late or its reader has improved."""
    sources = _sources(syncing.run.actor.user_id).filter(path=path, state=Source.State.READ)
    for source in sources.filter(offset__gt=0):
        task = task_for(source)
        is_outdated = source.reader_version < FORMATS[source.agent].version
        if is_outdated or waiting.add_to(task.side_files):
            waiting.hand_to(task, folder)
            syncing.read_archive(task, source)


def _outdated() -> QuerySet[Source]:
    return outdated().filter(path__startswith=PUSHED_PREFIX, state=Source.State.READ)


def import_waiting() -> None:
    """Start again the imports that failed, on a full disk say. Their clients think them done."""
    waiting = PushedBlock.objects.filter(is_last=True).values_list("owner_id", flat=True)
    for owner_id in {*waiting.distinct(), *_outdated().values_list("owner_id", flat=True)}:
        import_pushed.enqueue(Actor(owner_id), sync_lock(owner_id))


def _assemble(file: Path, last: PushedBlock, used: QuerySet[PushedBlock]) -> bool:
    """Write the whole file out. If it does not add up, the next push sends it again."""
    checksum = 0
    with file.open("wb") as target:
        for data in _whole_file(last, used):
            checksum = zlib.crc32(data, checksum)
            target.write(data)
    return checksum == last.checksum


def _whole_file(last: PushedBlock, used: QuerySet[PushedBlock]) -> Iterator[bytes]:
    left = min(used.values_list("offset", flat=True), default=0)
    source = _sources(last.owner_id).filter(path=last.path).first()
    # An interrupted import has archived some of the pushed bytes already.
    for data in iter_source(source) if source and left else ():
        yield data[:left]
        left = max(left - len(data), 0)
    for packed in used.order_by("offset").values_list("data", flat=True).iterator(4):
        yield decompress(packed)
