"""The server's side of pushed attachments and notes. Their names never reach the file system."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from artifacts_app.models import Artifact
from artifacts_app.rules.shapes import is_uid
from core_app import bulk, limits
from core_app.compression import decompress
from core_app.errors import KramwebError, TooLarge
from sessions_app.models import PushedBlock, Source
from sessions_app.push.names import NOTES
from sessions_app.rules.formats.base import Attachment, Notes
from sessions_app.rules.packing.shapes import ReadTask
from sessions_app.rules.packing.side_files import SideFiles

LARGEST_NOTES = limits.MIB
_HAS_NO_SESSION = [Source.State.DELETED, Source.State.EXCLUDED, Source.State.IGNORED]


class HeldSideFiles(NamedTuple):
    name: str  # of the log
    wanted: bool
    notes: Notes
    attachments: dict[str, str]  # by name: the SHA-256, or blank until it is imported


def check(side_file: str, offset: int, data: bytes, *, is_last: bool) -> None:
    if side_file == NOTES:
        if offset or not is_last or len(data) > LARGEST_NOTES:
            raise KramwebError("Notes go in one request of at most 1 MiB.")
        _decode_notes(data)
    elif "/" in side_file or "\0" in side_file:
        raise KramwebError("The name of a side file holds no slash and no NUL.")
    elif offset + len(data) > limits.ARTIFACT_BYTES:
        raise TooLarge("A side file can be at most 1 GiB.")


def _decode_notes(data: bytes) -> Notes:
    try:
        return msgspec.json.decode(data, type=Notes)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise KramwebError("Notes are a JSON object of strings.") from None


def _is_unwanted(state: str, fingerprint: str) -> bool:
    """Whether the log was refused. A cleared fingerprint means that it is wanted again."""
    return state in _HAS_NO_SESSION and bool(fingerprint)


def held(
    owner_id: int, sources: QuerySet[Source], blocks: QuerySet[PushedBlock], prefix: str
) -> list[HeldSideFiles]:
    stored: dict[str, SideFiles] = defaultdict(SideFiles)
    unwanted = set()
    rows = sources.values_list("path", "state", "fingerprint", "side_files")
    for path, state, fingerprint, packed in rows:
        stored[path] = SideFiles.load(packed)
        if _is_unwanted(state, fingerprint):
            unwanted.add(path)
    waiting = blocks.filter(is_last=True).exclude(side_file="")
    for path, name in waiting.exclude(side_file=NOTES).values_list("path", "side_file"):
        stored[path].attached[name] = ""
    for path, data in waiting.filter(side_file=NOTES).values_list("path", "data"):
        stored[path].notes |= _decode_notes(decompress(data))
    uids = bulk.listed({uid for side in stored.values() for uid in side.attached.values()})
    artifacts = Artifact.objects.filter(owner_id=owner_id, uid__in=uids)
    hashes = dict(artifacts.values_list("uid", "sha256"))
    return [
        HeldSideFiles(
            name=path.removeprefix(prefix),
            wanted=path not in unwanted,
            notes=side.notes,
            attachments={name: hashes.get(uid, "") for name, uid in side.attached.items()},
        )
        for path, side in sorted(stored.items())
    ]


class WaitingSideFiles:
    """The side files of one log that have arrived whole."""

    def __init__(self, owner_id: int, path: str) -> None:
        self.blocks = PushedBlock.objects.filter(owner_id=owner_id, path=path)
        whole = self.blocks.filter(is_last=True).exclude(side_file="").defer("data")
        self.ends = {block.side_file: block for block in whole.order_by("offset")}
        sent = self._blocks_of(NOTES).values_list("data", flat=True) if NOTES in self.ends else ()
        self.notes = next((_decode_notes(decompress(data)) for data in sent), {})

    def _blocks_of(self, name: str) -> QuerySet[PushedBlock]:
        # Only up to its end, as the client may start sending the file anew meanwhile.
        return self.blocks.filter(side_file=name, pk__lte=self.ends[name].pk).order_by("offset")

    def add_to(self, stored: SideFiles) -> bool:
        """Whether what was read of the log lacks any of them. One that comes again has changed."""
        named = {*stored.missing, *stored.attached}
        has_attachment = any(name in named or is_uid(name) for name in self.ends)
        return has_attachment or not self.notes.items() <= stored.notes.items()

    def hand_to(self, task: ReadTask, folder: Path) -> None:
        task.side_files.notes |= self.notes
        for number, name in enumerate(self.ends.keys() - {NOTES}):
            end, path = self.ends[name], folder / f"side-{number}"
            with path.open("wb") as file:
                for packed in self._blocks_of(name).values_list("data", flat=True).iterator(4):
                    file.write(decompress(packed))
            if path.stat().st_size == end.end:
                task.pushed_files.append(
                    Attachment(name=name, path=path, tool=end.tool, created_at=end.modified_at)
                )

    def discard(self, source: Source | None, sent_before: int) -> None:
        """Delete those that are stored, or of no use. The rest wait for the log to name them."""
        stored = SideFiles.load(source.side_files if source else b"")
        for name, end in self.ends.items():
            is_stored = name in stored.attached or (name == NOTES and source is not None)
            is_unwanted = source is not None and _is_unwanted(source.state, source.fingerprint)
            if is_stored or is_unwanted or end.pk < sent_before:
                self._blocks_of(name).delete()
