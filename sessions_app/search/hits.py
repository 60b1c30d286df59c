"""Reads what the index found, and turns it into hits with a snippet and a link."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import IO, NamedTuple

from django.db.models import QuerySet
from django.urls import reverse

from artifacts_app import reading
from artifacts_app.models import Artifact
from artifacts_app.rules.shapes import Corrupt
from core_app import bulk, compiled, limits
from sessions_app.models import LongOutput, MessageRow, Session
from sessions_app.rules import transcript
from sessions_app.rules.masking import mask_message, mask_spans
from sessions_app.rules.masking.finding import secrets_of_excerpt
from sessions_app.rules.masking.spans import MASK, Span, unmasked_place
from sessions_app.rules.search.markup import without_markup
from sessions_app.rules.search.query import Query, Term
from sessions_app.rules.search.snippets import FoldedText, QueryMatcher, Snippet, SnippetRun
from sessions_app.rules.search.text import passages
from sessions_app.search.matching import Matches
from sessions_app.storage import history
from sessions_app.storage.masked_title import masked_title
from sessions_app.storage.search_index.passages import Passage


@dataclass(frozen=True)
class Hit:
    """A match in a message, in an artifact that holds a message's output, or in a saved one."""

    snippet: Snippet
    message: MessageRow | None
    artifact: Artifact | None = None
    offset: int | None = None  # in the artifact, in bytes
    is_in_title: bool = False  # of the message's session

    @property
    def at(self) -> datetime | None:
        if self.message:
            return self.message.at
        return self.artifact.created_at if self.artifact else None

    @property
    def tool(self) -> str:
        if self.message:
            return "" if self.is_in_title else self.message.tool
        return self.artifact.tool_name if self.artifact else ""

    @property
    def shown_runs(self) -> list[SnippetRun]:
        """For a page. Commands and their output keep every character."""
        is_prose = self.message and not self.tool and self.message.role != transcript.Role.TOOL
        return without_markup(self.snippet.runs) if is_prose else self.snippet.runs

    @property
    def is_superseded(self) -> bool:
        return bool(self.message and self.message.generation < self.message.session.generation)

    @property
    def message_url(self) -> str:
        if self.message is None:
            return ""
        query = {"generation": self.message.generation} if self.is_superseded else None
        return reverse("message", args=[self.message.session.uid, self.message.key], query=query)

    @property
    def artifact_url(self) -> str:
        if self.artifact is None:
            return ""
        place = {"find": self.snippet.matched, "find_from": self.offset}
        return reverse("artifact", args=[self.artifact.uid], query=place)

    def as_json(self) -> dict[str, object]:
        session = self.message.session if self.message else None
        return {
            "session": session.uid if session else None,
            "message": self.message.key if self.message else None,
            "snippet": str(self.snippet),
            "title": str(session) if session else self.artifact and self.artifact.name,
            "agent": session.agent if session else None,
            "project": session.project.name if session else None,
            "project_label": session.project.label if session else None,
            "role": self.message.role if self.message else transcript.Role.TOOL,
            "tool": self.tool,
            "at": self.at,
            "artifact": self.artifact.uid if self.artifact else None,
            "offset": self.offset,
            "superseded": self.is_superseded,
            "in_title": self.is_in_title,
        }


class _SearchedText(NamedTuple):
    text: str
    artifact: Artifact | None = None
    offset: int = 0
    secrets: Sequence[Span] = ()  # to be masked before it is searched


def read_hits(
    matches: Matches, keys: Sequence[int], *, masked: bool = False, shows_keys: bool = False
) -> dict[int, Hit]:
    """The hits by key, leaving out a key whose text is gone or lacks the query's punctuation.

    With `masked`, no secret is shown and none makes a match. Without it, a key makes a match, but
    is masked in the snippet unless `shows_keys`.
    """
    hits, matcher = {}, matches.matcher
    for key, message, sources in _read(
        [k for k in keys if k not in matches.only_title_keys], masked
    ):
        in_passages = [
            _first_with(term, found, masked) for term, found in matches.passages_for(key)
        ]
        if key < 0 and None in in_passages:
            continue
        sources += filter(None, in_passages)
        shown = [mask_spans(source.text, source.secrets) for source in sources]
        texts = list(map(FoldedText, shown))
        has_secrets = masked and (None in in_passages or any(MASK in text for text in shown))
        if matcher.finds_every_term(texts) if has_secrets else matcher.accepts(texts):
            index, snippet = matcher.best(texts, shows_keys=shows_keys)
            text, artifact, offset, secrets = sources[index]
            before = text[: unmasked_place(secrets, snippet.start)]
            offset += len(before.encode(errors="surrogateescape"))
            hits[key] = Hit(snippet, message, artifact, offset if artifact else None)
    if in_titles := matches.title_keys.intersection(keys).difference(hits):
        hits |= _title_hits(matcher, in_titles, masked)
    return hits


def _title_hits(matcher: QueryMatcher, keys: set[int], masked: bool) -> dict[int, Hit]:
    hits = {}
    for row in _rows(keys):
        title = [FoldedText(masked_title(row.session) if masked else row.session.title)]
        if matcher.finds_every_term(title):
            hits[row.pk] = Hit(matcher.best(title)[1], row, is_in_title=True)
    return hits


def _rows(keys: Iterable[int]) -> list[MessageRow]:
    rows = _messages([key for key in keys if key > 0])
    sessions = {each.pk: each for each in _sessions(list({row.session_id for row in rows}))}
    rows = [row for row in rows if row.session_id in sessions]  # one may just have been purged
    for row in rows:
        row.session = sessions[row.session_id]
    return rows


@compiled.query
def _messages(pks: list[int]) -> QuerySet[MessageRow]:
    return MessageRow.objects.filter(pk__in=pks)


@compiled.query
def _sessions(pks: list[int]) -> QuerySet[Session]:
    sessions = Session.objects.filter(pk__in=pks).select_related("folder__project")
    return sessions.defer("cursor", "sparkline", "context_parts", "folder__packed_evidence")


def _read(
    keys: Sequence[int], masked: bool
) -> Iterator[tuple[int, MessageRow | None, list[_SearchedText]]]:
    """Each key with its message and its texts, one key at a time since an output may be large."""
    rows = _rows(keys)
    bodies = history.bodies(rows)
    uids = {uid for body in bodies for uid in (body.artifact_id, body.attachment_id) if uid}
    outputs = {(a.owner_id, a.uid): a for a in Artifact.objects.filter(uid__in=uids)}
    linked = LongOutput.objects.filter(message__in=bulk.listed(row.pk for row in rows))
    apart = set(linked.values_list("message", "text")) if outputs else set()
    for row, body in zip(rows, bodies, strict=True):
        whole, attached = (
            outputs.get((row.session.owner_id, uid))
            for uid in (body.artifact_id, body.attachment_id)
        )
        if whole and (row.pk, whole.pk) in apart:
            body.text = ""  # a preview of what the passages hold
        text, more = (
            _output(artifact, masked) if artifact and (row.pk, artifact.pk) not in apart else []
            for artifact in (whole, attached)
        )
        if not text:
            text = [_SearchedText("\n".join(passages(mask_message(body) if masked else body)))]
        yield row.pk, row, text + more
    yield from ((key, None, []) for key in keys if key < 0)


def _output(artifact: Artifact, masked: bool) -> list[_SearchedText]:
    """The text of an artifact that is indexed in its message's own entry."""
    with suppress(Corrupt), reading.opened(artifact) as file:
        data = file.read(min(artifact.size, limits.LINE_BYTES))
        return [_excerpt(artifact, file, 0, data, masked)]
    return []


def _first_with(term: Term, found: list[Passage], masked: bool) -> _SearchedText | None:
    """The first of these passages that has the term with its punctuation, and outside a secret."""
    matcher = QueryMatcher(Query((term,)))
    for pk, of_artifact in groupby(found, lambda passage: passage.artifact_pk):
        with suppress(Artifact.DoesNotExist, Corrupt):
            artifact = Artifact.objects.get(pk=pk)
            with reading.opened(artifact) as file:
                for passage in of_artifact:
                    excerpt = _excerpt(artifact, file, passage.start, passage.read(file), masked)
                    if not (term.is_literal or excerpt.secrets):
                        return excerpt
                    shown = FoldedText(mask_spans(excerpt.text, excerpt.secrets))
                    if matcher.finds_every_term([shown]):
                        return excerpt
    return None


def _excerpt(
    artifact: Artifact, file: IO[bytes], start: int, data: bytes, masked: bool
) -> _SearchedText:
    text = data.decode(errors="surrogateescape")
    secrets = secrets_of_excerpt(text, file, start, start + len(data)) if masked else []
    return _SearchedText(text, artifact, start, secrets)
