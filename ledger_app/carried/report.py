"""Ranks what requests carry by its cost, across sessions."""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any

from django.db.models import Count, F, Max, Q, QuerySet, Sum

from ledger_app.carried.answers import (
    AgentsCount,
    Carried,
    CarriedItem,
    CarriedPart,
    CountedPart,
    RepeatedListing,
    SystemPrompt,
    WayToRemove,
)
from ledger_app.carried.removals import removals_in
from ledger_app.models import CarriedCost, CarriedDay
from ledger_app.scope import LedgerScope
from live_app.models import Connection
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.listed import Item, ItemKind
from sessions_app.rules.prices import dollars

MOST_REPEATS = 10
_CONVERSATION = "Messages"  # among the categories of Claude Code's count
_IS_CARRIED = Q(sent__gt=0)

ProjectSums = dict[str, Any]  # of one item in one project


def carried_in(scope: LedgerScope, waiting: int = 0) -> Carried:
    removals = list(removals_in(scope))
    gone: set[tuple[int, str, str, str]] = {
        (pk, r.agent, item.kind, item.name) for pk, r in removals for item in r.items
    }
    items = sorted(_items(scope, gone), key=_by_cost)
    days = scope.narrow(CarriedDay.objects.filter(session__deleted_at=None))
    first, last = scope.days
    return Carried(
        items=items,
        cost_usd=_cost_of(items),
        unused_cost_usd=_cost_of([i for i in items if i.uses == 0 and not i.is_gone]),
        system_prompt=_system_prompt(days),
        repeats=_repeats(days),
        removals=sorted(
            (removal for _, removal in removals if first <= removal.day <= last),
            key=lambda removal: removal.day,
            reverse=True,
        ),
        sessions_waiting=waiting,
    )


def _items(scope: LedgerScope, gone: Container[tuple[int, str, str, str]]) -> Iterable[CarriedItem]:
    plugins: dict[tuple[str, str], list[CarriedItem]] = defaultdict(list)
    for rows in _sums_by_item(scope):
        if not (carried := [row for row in rows if row["all_sent"]]):
            continue
        agent, kind, name = (rows[0][field] for field in ("agent", "kind", "name"))
        source = max(carried, key=lambda row: (bool(row["place"]), row["last_carried"]))["place"]
        item, format = Item(ItemKind(kind), name, source=source), FORMATS[agent]
        sent, requests, unpriced, pico, uses, sessions = (
            sum(row[f"all_{field}"] for row in rows)
            for field in ("sent", "requests", "unpriced", "pico", "uses", "sessions")
        )
        found = CarriedItem(
            agent=agent,
            kind=kind,
            name=name,
            path=source if item.kind is ItemKind.FILE or source.endswith(".md") else "",
            tokens=round(sent / requests),
            tokens_sent=sent,
            requests=requests,
            sessions=sessions,
            cost_usd=float(dollars(pico)) if unpriced < sent else None,
            is_partly_priced=0 < unpriced < sent,
            uses=uses if item.kind.has_uses else None,
            last_used=max(filter(None, (row["last_used"] for row in rows)), default=None),
            last_carried=max(row["last_carried"] for row in carried),
            is_gone=all((row["project"], agent, kind, name) in gone for row in carried),
            projects=sorted({row["label"] for row in carried}),
            remove=[WayToRemove(**switch._asdict()) for switch in format.switches(item)],
        )
        if plugin := format.plugin_of(item):
            plugins[agent, plugin].append(found)
        else:
            yield found
    for (_, name), parts in plugins.items():
        yield _plugin(name, sorted(parts, key=_by_cost))


def _sums_by_item(scope: LedgerScope) -> Iterable[list[ProjectSums]]:
    rows = scope.narrow(CarriedCost.objects.filter(session__deleted_at=None)).values(
        "kind",
        "name",
        agent=F("session__agent"),
        project=F("session__folder__project"),
        label=F("session__folder__project__label"),
    )
    summed = {f"all_{name}": Sum(name) for name in ("sent", "requests", "unpriced", "pico", "uses")}
    by_item: dict[tuple[object, ...], list[ProjectSums]] = defaultdict(list)
    for row in rows.annotate(
        **summed,
        all_sessions=Count("session", distinct=True, filter=_IS_CARRIED),
        place=Max("source"),
        last_carried=Max("day", filter=_IS_CARRIED),
        last_used=Max("day", filter=Q(uses__gt=0)),
    ).order_by():
        is_projects_own = row["name"].startswith("./")
        by_item[row["agent"], row["kind"], row["name"], is_projects_own and row["project"]].append(
            dict(row)
        )
    return by_item.values()


def _plugin(name: str, parts: list[CarriedItem]) -> CarriedItem:
    """It is turned off as a whole. Its parts come together, so the commonest counts for all."""
    sent, requests = sum(p.tokens_sent for p in parts), max(p.requests for p in parts)
    return CarriedItem(
        agent=parts[0].agent,
        kind="plugin",
        name=name,
        tokens=round(sent / requests),
        tokens_sent=sent,
        requests=requests,
        sessions=max(part.sessions for part in parts),
        cost_usd=_cost_of(parts),
        is_partly_priced=any(part.is_partly_priced for part in parts),
        uses=sum(part.uses or 0 for part in parts),
        last_used=max(filter(None, (part.last_used for part in parts)), default=None),
        last_carried=max(part.last_carried for part in parts),
        is_gone=all(part.is_gone for part in parts),
        projects=sorted({project for part in parts for project in part.projects}),
        parts=[CarriedPart(**part.model_dump()) for part in parts],
        remove=parts[0].remove,
    )


def _by_cost(item: CarriedPart) -> tuple[float, int, str]:
    return -(item.cost_usd or 0), -item.tokens_sent, item.name


def _cost_of(items: list[CarriedItem]) -> float | None:
    costs = [item.cost_usd for item in items if item.cost_usd is not None]
    return round(sum(costs), 12) if costs or not items else None


def _system_prompt(days: QuerySet[CarriedDay]) -> SystemPrompt:
    sums = days.aggregate(n=Sum("requests"), sent=Sum("system_sent"), known=Sum("itemized_sent"))
    if not sums["sent"]:
        return SystemPrompt(tokens=None, not_itemized_share=None)
    share = 1 - sums["known"] / sums["sent"]
    return SystemPrompt(
        tokens=round(sums["sent"] / sums["n"]),
        not_itemized_share=round(share, 4),
        agents_count=_agents_count(days),
    )


def _agents_count(days: QuerySet[CarriedDay]) -> AgentsCount | None:
    """No log holds the agent's own prompt and built-in tools, so only this tells them apart."""
    reported = Connection.objects.filter(
        session__in=days.values("session__uid"), packed_breakdown__has_key="categories"
    )
    newest = reported.order_by("last_seen_at").last()
    if newest is None or newest.breakdown is None:
        return None
    parts = [
        CountedPart(name=part.name, tokens=part.tokens)
        for part in sorted(newest.breakdown.categories, key=lambda part: -part.tokens)
        if part.tokens > 0 and part.name != _CONVERSATION
    ]
    return AgentsCount(session=newest.session_id, parts=parts) if parts else None


def _repeats(days: QuerySet[CarriedDay]) -> list[RepeatedListing]:
    rows = days.filter(repeat_sent__gt=0).values_list(
        *("session__uid", "session__title"),
        *("repeat_key", "repeat_kind", "repeat_copies", "repeat_tokens"),
    )
    dearest = rows.annotate(pico=Sum("repeat_pico")).order_by("-pico", "session__uid")
    return [
        RepeatedListing(
            session=uid,
            title=title,
            message=key,
            kind=kind,
            copies=copies,
            tokens=tokens,
            cost_usd=float(dollars(pico)) if pico else None,
        )
        for uid, title, key, kind, copies, tokens, pico in dearest[:MOST_REPEATS]
    ]
