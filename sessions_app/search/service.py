"""Search, as pages, the API, commands and the MCP server call it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal

from kramweb.core.access import Actor
from sessions_app.models import Session
from sessions_app.search import index
from sessions_app.search.candidates import Candidates, Ranking, SearchFilter, messages_with
from sessions_app.search.hits import Hit, read_hits
from sessions_app.search.query import Query, parse
from sessions_app.search.snippets import Matcher

BATCH = 300
# Once this many candidates have lacked the query's punctuation, a page ends early.
MOST_REJECTED = 20_000

Accuracy = Literal["exact", "at_least", "at_most", "unknown"]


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
    next_offset: int | None
    has_unread: bool  # counted candidates, which may lack the query's punctuation
    has_uncounted: bool = False
    groups: list[Group] = field(default_factory=list)
    session_count: int = 0
    artifact_count: int = 0

    @property
    def accuracy(self) -> Accuracy:
        """Of the counts."""
        if self.query.is_literal and self.has_unread:
            return "unknown" if self.has_uncounted else "at_most"
        return "at_least" if self.has_uncounted else "exact"


def search(
    actor: Actor, text: str, wanted: SearchFilter | None = None, *, offset: int = 0, limit: int = 50
) -> Results:
    """A page of hits; those of one session follow each other."""
    wanted = wanted or SearchFilter()
    query = parse(text)
    ranking = Ranking(actor, index.matching(query), wanted)
    keys = chain.from_iterable(group.keys(wanted.sort) for group in ranking)
    hits, end = _read_page(query, keys, offset, limit)
    results = _results(query, hits, sum(group.count for group in ranking.groups), offset, end)
    results.has_uncounted = not ranking.is_complete
    return results


def find_in_session(
    session: Session, text: str, *, after_position: int = -1, offset: int = 0, limit: int = 50
) -> Results:
    """A page of hits in log order. The caller has checked who may see the session."""
    query = parse(text)
    rows = messages_with(index.matching(query)).of(session).filter(position__gt=after_position)
    keys = list(rows.values_list("pk", flat=True))
    hits, end = _read_page(query, keys, offset, limit)
    return _results(query, hits, len(keys), offset, end)


def _read_page(query: Query, keys: Iterable[int], offset: int, limit: int) -> tuple[list[Hit], int]:
    """The hits from the key at `offset` on, and the place of the first key not used."""
    matcher, hits, end = Matcher(query), list[Hit](), offset
    remaining = islice(keys, min(offset, sys.maxsize), None)
    while len(hits) < limit and (rejected := end - offset - len(hits)) < MOST_REJECTED:
        batch = list(islice(remaining, min(limit - len(hits) + rejected, BATCH)))
        if not batch:
            break
        found = read_hits(matcher, batch)
        for key in batch:
            if len(hits) < limit:
                end += 1
                hits += [found[key]] if key in found else []
    return hits, end


def _results(query: Query, hits: list[Hit], candidates: int, start: int, end: int) -> Results:
    count = candidates - (end - start) + len(hits)
    next_offset = end if end < candidates else None
    return Results(query, hits, count, next_offset, has_unread=count > len(hits))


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
    ranking = Ranking(actor, index.matching(query), wanted)
    matcher, shown, end, rejected = Matcher(query), list[Group](), offset, 0
    while rejected < MOST_REJECTED and (batch := ranking.between(end, end + limit - len(shown))):
        groups = _read_groups(matcher, batch, wanted, per_session)
        rejected += sum(found.count for found in batch) - sum(group.count for group in groups)
        shown += groups
        end += len(batch)
    others = ranking.groups[:offset] + ranking.groups[end:]
    artifact_count = sum(found.session_pk is None for found in others)
    artifact_count += sum(group.hits[0].message is None for group in shown)
    return Results(
        query,
        hits=[hit for group in shown for hit in group.hits],
        count=sum(found.count for found in others) + sum(group.count for group in shown),
        next_offset=end if end < len(ranking.groups) else None,
        has_unread=bool(others) or any(group.unread for group in shown),
        has_uncounted=not ranking.is_complete,
        groups=shown,
        session_count=len(others) + len(shown) - artifact_count,
        artifact_count=artifact_count,
    )


def _read_groups(
    matcher: Matcher, batch: list[Candidates], wanted: SearchFilter, size: int
) -> list[Group]:
    """All groups are read together. One round is enough unless punctuation rules keys out."""
    groups = [Group(found.count, found.keys(wanted.sort)) for found in batch]
    step = size
    while short := [group for group in groups if group.unread and len(group.hits) < size]:
        step = min(step, max(BATCH // len(short), size))
        hits = read_hits(matcher, [key for group in short for key in group.unread[:step]])
        for group in short:
            read, group.unread = group.unread[:step], group.unread[step:]
            group.hits = (group.hits + [hits[key] for key in read if key in hits])[:size]
            group.count -= sum(key not in hits for key in read)
        step *= 2
    return [group for group in groups if group.hits]
