"""Two files that claim one session: a backup, a renamed file, or the same one saved otherwise."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from sessions_app.ingest import sources
from sessions_app.ingest.reading import Piece, Task
from sessions_app.models import Message, Session, Source


class Rival:
    """A file whose session another file already holds. Only its outline is kept."""

    def __init__(self, task: Task, piece: Piece) -> None:
        self.task, self.session_uid = task, piece.session_uid
        self.outline: set[int] = set()
        self.add(piece)

    def add(self, piece: Piece) -> None:
        self.outline.update(hash((row.key, row.prompt)) for row in piece.batch.rows)

    def settle(self) -> Task | None:
        """The reading that it deserves, or None if it adds nothing."""
        task = replace(self.task, earlier=None, takes_over=True)
        session = Session.objects.get(uid=self.session_uid)
        holder = sources.holders(session).first()
        if holder is None:
            return task
        stored = Message.objects.of(session).values_list("key", "prompt")
        outline = {hash(message) for message in stored.iterator()}
        is_gone = not Path(holder.path).exists()
        if self.outline > outline or (self.outline == outline and is_gone):
            return task
        if self.outline <= outline:
            source = sources.live_sources([task])[task.name]
            sources.mark(source, task, Source.State.IGNORED, f"A copy of {holder}.")
            return None
        # Each has messages that the other lacks, so both are kept.
        return replace(task, variant=hashlib.sha256(task.name.encode()).hexdigest()[:16])
