"""The places where a conversation was rewound and went more than one way."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import OuterRef, Q, Subquery

from sessions_app.viewer.log import Log, Window


@dataclass(frozen=True)
class Fork:
    number: int
    count: int
    previous_key: str
    next_key: str


def forks_in(log: Log, window: Window) -> dict[str, Fork]:
    """By the key of the first message of each branch."""
    if not window.rows:
        return {}
    first = window.before[-1].position if window.before else -1
    nearby = Q(follows__range=(first, window.rows[-1].position))
    rewound_to = Q(follows__in=[row.follows for row in window.rows if row.follows is not None])
    original = log.every_row.filter(position__gt=OuterRef("follows"))
    starts = log.every_row.filter(nearby | rewound_to, follows__isnull=False).values_list(
        "follows",
        "key",
        Subquery(original.values("key")[:1]),
        Subquery(original.values("follows")[:1]),
    )
    ways: dict[int | None, list[str]] = defaultdict(list)
    for follows, key, original_key, original_follows in starts:
        # The next row in the log is the first way, unless it starts a branch of its own.
        if follows not in ways and original_follows is None:
            ways[follows].append(original_key)
        ways[follows].append(key)
    forks = {}
    for keys in ways.values():
        padded = ["", *keys, ""]
        for number, key in enumerate(keys if len(keys) > 1 else (), 1):
            forks[key] = Fork(number, len(keys), padded[number - 1], padded[number + 1])
    return forks
