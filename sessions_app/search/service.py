"""Search, as pages, the API, commands and the MCP server call it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice

from kramweb.core.access import Actor
from sessions_app.models import Session
from sessions_app.search import candidates, index
from sessions_app.search.candidates import Candidates, SearchFilter
from sessions_app.search.hits import Hit, read_hits
from sessions_app.search.query import Query, parse
from sessions_app.search.snippets import Matcher

BATCH = 300


@dataclass
class Group:
    """The first hits in one session or saved artifact."""

    count: int
    unread: list[int]
    hits: list[Hit] = field(default_factory=list)

    @property
    def remaining(self) -> int:
        return self.count - len(self.hits)


@dataclass
class Results:
    query: Query
    hits: list[Hit]
    count: int
    offset: int
    next_offset: int | None
    groups: list[Group] = field(default_factory=list)
    session_count: int = 0
    artifact_count: int = 0

    @property
    def is_exact(self) -> bool:
        """If not, counts include matches of the words that may lack the punctuation."""
        is_all_read = self.next_offset is None and not any(group.unread for group in self.groups)
        return not self.query.is_literal or (is_all_read and not self.offset)


def search(
    actor: Actor, text: str, wanted: SearchFilter | None = None, *, offset: int = 0, limit: int = 50
) -> Results:
    """A page of hits; those of one session follow each other."""
    wanted = wanted or SearchFilter()
    query = parse(text)
    found = candidates.grouped(actor, index.matching(query), wanted)
    keys = chain.from_iterable(group.keys(wanted.order) for group in found)
    return _page(query, keys, sum(group.count for group in found), offset, limit)


def find_in_session(
    session: Session, text: str, *, after_position: int = -1, offset: int = 0, limit: int = 50
) -> Results:
    """A page of hits in log order. The caller has checked who may see the session."""
    query = parse(text)
    rows = candidates.messages_with(sorted(index.matching(query))).of(session)
    keys = list(rows.filter(position__gt=after_position).values_list("pk", flat=True))
    return _page(query, keys, len(keys), offset, limit)


def _page(query: Query, keys: Iterable[int], count: int, offset: int, limit: int) -> Results:
    matcher, hits = Matcher(query), list[Hit]()
    place = min(offset, count)
    remaining = islice(keys, place, None)
    size = min(limit, BATCH)
    while len(hits) < limit and (batch := list(islice(remaining, size))):
        found = read_hits(matcher, batch)
        for key in batch:
            if len(hits) < limit:
                place += 1
                hits += [found[key]] if key in found else []
        size = BATCH
    if place < count:
        return Results(query, hits, count, offset, place)
    return Results(query, hits, count if offset else len(hits), offset, None)


def search_by_session(
    actor: Actor,
    text: str,
    wanted: SearchFilter | None = None,
    *,
    offset: int = 0,
    limit: int = 20,
    per_session: int = 3,
) -> Results:
    """A page of sessions with the first hits of each. `offset` and `limit` count sessions."""
    wanted = wanted or SearchFilter()
    query = parse(text)
    found = candidates.grouped(actor, index.matching(query), wanted)
    matcher, shown, place = Matcher(query), list[Group](), offset
    while len(shown) < limit and (batch := found[place : place + limit - len(shown)]):
        shown += _read_groups(matcher, batch, wanted, per_session)
        place += len(batch)
    unexamined = found[:offset] + found[place:]
    artifact_count = sum(group.session_pk is None for group in unexamined)
    artifact_count += sum(group.hits[0].message is None for group in shown)
    return Results(
        query,
        hits=[hit for group in shown for hit in group.hits],
        count=sum(group.count for group in unexamined) + sum(group.count for group in shown),
        offset=offset,
        next_offset=place if place < len(found) else None,
        groups=shown,
        session_count=len(unexamined) + len(shown) - artifact_count,
        artifact_count=artifact_count,
    )


def _read_groups(
    matcher: Matcher, found: list[Candidates], wanted: SearchFilter, size: int
) -> list[Group]:
    """All groups are read together. One round is enough unless punctuation rules keys out."""
    groups = [Group(group.count, group.keys(wanted.order)) for group in found]
    step = size
    while short := [group for group in groups if group.unread and len(group.hits) < size]:
        hits = read_hits(matcher, [key for group in short for key in group.unread[:step]])
        for group in short:
            read, group.unread = group.unread[:step], group.unread[step:]
            group.hits = (group.hits + [hits[key] for key in read if key in hits])[:size]
            group.count -= sum(key not in hits for key in read)
        step = max(BATCH // len(short), size)
    return [group for group in groups if group.hits]
