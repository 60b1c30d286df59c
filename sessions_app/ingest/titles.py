"""Titles for sessions that the agent did not name."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from kramweb.core import bulk
from kramweb.core.text import clip, column_text
from sessions_app.ingest.packing import fit_key
from sessions_app.models import Message, Session, Source, SuggestedTitle
from sessions_app.transcript import Titled

GREETING = re.compile(
    r"(hi|hey|hello|hallo|hola|yo|good (morning|afternoon|evening)|你好|您好)( there)?\W*",
    re.IGNORECASE,
)
BARE_COMMAND = re.compile(r"/[\w:-]+")


def title_from_prompts(prompts: Iterable[str]) -> str:
    """The first prompt that says something, else the first."""
    first = ""
    for prompt in prompts:
        if (
            len(prompt) >= 4
            and not GREETING.fullmatch(prompt)
            and not BARE_COMMAND.fullmatch(prompt)
        ):
            return prompt
        first = first or prompt
    return first


def suggest(owner_id: int, path: str, titles: list[Titled]) -> None:
    latest = {fit_key(title.key): column_text(clip(title.title, 200)) for title in titles}
    folder = str(Path(path).parent)
    SuggestedTitle.objects.bulk_create(
        [
            SuggestedTitle(owner_id=owner_id, folder=folder, message_key=key, title=title)
            for key, title in latest.items()
        ],
        ignore_conflicts=True,
    )


def apply_suggestions(owner_id: int, folders: set[str] | None) -> None:
    """Title the sessions in these folders, or in all."""
    suggestions = SuggestedTitle.objects.filter(owner_id=owner_id)
    suggesting = set(suggestions.values_list("folder", flat=True).distinct())
    for folder in suggesting if folders is None else suggesting & folders:
        titles = dict(suggestions.filter(folder=folder).values_list("message_key", "title"))
        sources = Source.objects.filter(owner_id=owner_id, path__startswith=folder + os.sep)
        sessions = Session.objects.filter(title_origin__lte=Session.TitleOrigin.SUGGESTION)
        # In steps: as one join, it takes minutes on a PostgreSQL that has no statistics yet.
        in_folder = bulk.listed(sources.exclude(session=None).values_list("session", flat=True))
        current = dict(sessions.filter(pk__in=in_folder).values_list("pk", "generation"))
        named = Message.objects.filter(
            session__in=bulk.listed(current),
            generation__in=set(current.values()),
            key__in=bulk.listed(titles),
        )
        rows = sorted(named.values_list("position", "session", "generation", "key"))
        latest = {pk: key for _, pk, generation, key in rows if generation == current[pk]}
        for pk, key in latest.items():
            sessions.filter(pk=pk).exclude(title=titles[key]).update(
                title=titles[key], title_origin=Session.TitleOrigin.SUGGESTION
            )
