"""Saving artifacts, and loading them whole."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from django.utils import timezone

from artifacts_app import locking, payloads, references
from artifacts_app.models import Artifact
from artifacts_app.shapes import Corrupt, NewArtifact, check_uid


def save_many(
    owner_id: int, items: Sequence[NewArtifact], *, holder: str, client: str = ""
) -> None:
    """Store and cite. An id that exists keeps its metadata, and has its payload repaired."""
    if not items:
        return
    with locking.keeping():
        rows = [_row(owner_id, client, item, *_put(item)) for item in items]
        Artifact.objects.bulk_create(rows, ignore_conflicts=True, batch_size=references.BATCH)
        references.cite(owner_id, [item.uid for item in items], holder)


def _put(item: NewArtifact) -> tuple[str, int]:
    if not item.path:
        sha256 = item.sha256 or hashlib.sha256(item.data).hexdigest()
        payloads.put_bytes(sha256, item.data)
        return sha256, len(item.data)
    with ExitStack() as stack:
        file = stack.enter_context(Path(item.path).open("rb"))
        content = stack.enter_context(payloads.staged(payloads.chunks_of(file)))
        payloads.put(content)
        return content.sha256, content.size


def _row(owner_id: int, client: str, item: NewArtifact, sha256: str, size: int) -> Artifact:
    return Artifact(
        uid=check_uid(item.uid),
        owner_id=owner_id,
        client=client,
        session_uid=_fitted(item.session_uid, 16),
        tool_call_id=_fitted(item.tool_call_id, 200),
        tool_name=_fitted(item.tool_name, 200),
        label=_fitted(item.label, 200),
        media_type=_fitted(item.media_type, 100),
        size=size,
        sha256=sha256,
        created_at=item.created_at or timezone.now(),
    )


def _fitted(text: str, length: int) -> str:
    return text[:length].replace("\0", "").encode(errors="replace").decode()


def load(artifact: Artifact) -> bytes:
    """The whole payload, checked against its hash."""
    with suppress(OSError), payloads.open_payload(artifact.sha256) as file:
        data = file.read()
        if hashlib.sha256(data).hexdigest() == artifact.sha256:
            return data
    raise artifact.damaged()


def read_payloads(owner_id: int, uids: Iterable[str]) -> dict[str, bytes]:
    """Payloads by id. Those that are missing or damaged are left out."""
    found = {}
    for batch in references.batches(list(set(uids))):
        for artifact in Artifact.objects.filter(owner_id=owner_id, uid__in=batch):
            with suppress(Corrupt):
                found[artifact.uid] = load(artifact)
    return found
