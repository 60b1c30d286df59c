"""Indexes saved artifacts, attachments and very long output, a few passages at a time.

The transaction that stores or removes such a text only notes that it is due. `catch_up` then does
the work in short transactions, and can be killed at any moment.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.dispatch import receiver

from artifacts_app import reading, references, signals
from artifacts_app.models import Artifact
from artifacts_app.rules.shapes import TEXT, Corrupt
from core_app import bulk, compiled, jobs, limits
from core_app.database import let_others_write
from core_app.shapes import Json
from sessions_app.models import LongOutput, LongText
from sessions_app.rules.search.text import fold
from sessions_app.storage.search_index import index
from sessions_app.storage.search_index.passages import Passage

State = LongText.State

STEP_BYTES = 2 * limits.MIB  # of text for one transaction
STEP_TEXTS = 200
STEPS_WHILE_SAVING = 32  # whoever saves an artifact waits for these; a job does the rest
OLD_END_BYTES = 32 * limits.MIB  # what version 1.0 indexed at each end of a saved artifact
HOLDER = "search"  # keeps an artifact while its words are removed, which takes its text


def link(owner_id: int, outputs: list[tuple[int, str]]) -> None:
    """Have these artifacts indexed for these messages, given as a primary key and an id."""
    if outputs:
        uids = bulk.listed({uid for _, uid in outputs})
        pks = dict(
            Artifact.objects.filter(owner_id=owner_id, uid__in=uids).values_list("uid", "pk")
        )
        LongText.objects.bulk_create(
            [LongText(pk=pk) for pk in pks.values()], ignore_conflicts=True
        )
        _make_due(pks.values())  # which also tries again one whose content was repaired
        LongOutput.objects.bulk_create(
            LongOutput(message_id=message, text_id=pks[uid])
            for message, uid in outputs
            if uid in pks
        )


def unlink(message_pks: Collection[int]) -> set[tuple[int, str]]:
    """Undo `link` for these messages, and return the pairs that it was given."""
    outputs = LongOutput.objects.filter(message__in=bulk.listed(message_pks))
    rows = list(outputs.values_list("message", "text__artifact__uid", "text"))
    if rows:
        outputs.delete()
        _make_due(text for _, _, text in rows)
    return {(message, uid) for message, uid, _ in rows}


def _make_due(pks: Iterable[int]) -> None:
    LongText.objects.filter(pk__in=bulk.listed(set(pks))).update(state=State.DUE)


@receiver(signals.artifact_saved)
def index_saved(artifact: Artifact, **_: object) -> None:
    if artifact.media_type == TEXT:
        LongText.objects.create(artifact=artifact, is_saved=True)
        if _step(_due().filter(pk=artifact.pk)) and artifact.size > STEP_BYTES:
            transaction.on_commit(partial(_go_on_saving, artifact.pk), robust=True)


def _go_on_saving(pk: int) -> None:
    for _ in range(STEPS_WHILE_SAVING):
        if not _step(_due().filter(pk=pk)):
            return
        let_others_write()
    catch_up_job.enqueue(None, catch_up_job.name)


@receiver(signals.artifact_removing)
def unindex_saved(artifact: Artifact, **_: object) -> None:
    if LongText.objects.filter(pk=artifact.pk).update(is_saved=False, state=State.DUE):
        references.cite(artifact.owner_id, {HOLDER: [artifact.uid]})
        _step(_due().filter(pk=artifact.pk))
        transaction.on_commit(partial(_finish, _due().filter(pk=artifact.pk)))


@jobs.kind("index-long-texts")
def catch_up_job(run: jobs.Run) -> Json:
    catch_up(run.check)
    return {}


def catch_up(check: Callable[[], None] = lambda: None) -> None:
    if _any_due():
        _finish(_due(), check)


@compiled.query
def _any_due() -> QuerySet[LongText, Any]:
    return _due().values_list("pk")[:1]


def remove_some_unwanted() -> bool:
    """Take one step with the texts that nothing holds any more. False if there are none."""
    return _step(_due().filter(~_has_output(), is_saved=False))


def _has_output() -> Exists:
    return Exists(LongOutput.objects.filter(text=OuterRef("pk")))


def _due() -> QuerySet[LongText]:
    return LongText.objects.filter(state=State.DUE).order_by("pk")


def _finish(texts: QuerySet[LongText], check: Callable[[], None] = lambda: None) -> None:
    while _step(texts) and texts.exists():
        check()
        let_others_write()


def _step(texts: QuerySet[LongText]) -> bool:
    """One short transaction's work on these texts. False if there was none to do."""
    if not texts.exists():
        return False
    with transaction.atomic():
        left = STEP_BYTES
        for text in texts.select_for_update()[:STEP_TEXTS]:
            left -= _advance(text, left)
            if left <= 0:
                break
    return True


def _advance(text: LongText, size: int) -> int:
    """Add or remove about `size` bytes of passages, and return how many it was."""
    is_wanted = text.is_saved or text.outputs.exists()
    # A removal that has begun is finished first, even if the text is wanted again.
    is_removing = not is_wanted or text.start > 0 or text.has_ends_only
    before = text.start + text.end
    try:
        if is_removing:
            entries, text.start = _entries(text, text.start, min(text.start + size, text.end))
            index.remove(entries)
        else:
            entries, text.end = _entries(text, text.end, text.end + size)
            index.add(entries)
    except Corrupt:  # any keys that it has stay, and lead to nothing
        text.state = State.DAMAGED
    done = text.start + text.end - before
    if is_removing and text.start >= text.end:
        text.start, text.end, text.has_ends_only = 0, 0, False
    elif not is_removing and text.end >= text.artifact.size:
        text.state = State.INDEXED
    if is_wanted or (text.end and text.state == State.DUE):
        text.save()
    else:
        text.artifact.references.filter(holder=HOLDER).delete()
        text.delete()
    return done


def _entries(text: LongText, offset: int, stop: int) -> tuple[index.Entries, int]:
    """The entries of the passages that start from `offset` up to `stop`, and the next offset."""
    entries = []
    with reading.opened(text.artifact) as file:
        while offset < min(stop, text.artifact.size):
            passage, seam = Passage(text.pk, offset), Passage(text.pk, offset, is_seam=True)
            data = passage.read(file)
            entries.append((passage.key, fold(data.decode(errors="replace"))))
            if offset:
                entries.append((seam.key, fold(seam.read(file).decode(errors="replace"))))
            offset += len(data)
            if text.has_ends_only and offset >= OLD_END_BYTES:
                offset = max(offset, text.artifact.size - OLD_END_BYTES)
    return entries, offset
