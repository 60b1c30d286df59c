"""What a folded line shows once it is opened."""

from typing import Any

from kramweb.core.access import Actor
from kramweb.core.errors import NotFound
from kramweb.core.text import column_text
from sessions_app import history
from sessions_app.context.projection import apply_replacements
from sessions_app.models import Session
from sessions_app.viewer.entries import Entry, parts_of, replacements_in
from sessions_app.viewer.log import Log, View


def open_entry(log: Log, position: int, asked: dict[str, Any]) -> Entry:
    rows = list(log.every_row.filter(position__in=[position, asked.get("result", position)]))
    bodies = history.bodies(rows)
    if log.view is View.CONTEXT:
        cleared = replacements_in(log, position)
        bodies = apply_replacements(bodies, cleared)
    wanted = asked.get("part", "text"), asked.get("index", 0)
    parts = parts_of(rows[0], bodies[0], log.session.project.path) if rows else ()
    entry = next((e for e in parts if (e.part, e.index) == wanted and e.position == position), None)
    if entry is None:
        raise NotFound("That message is no longer here; reload the page.")
    if entry.exchange and len(rows) > 1:
        entry.exchange.result, entry.result_row = bodies[1], rows[1]
    return entry


def subagent_of(actor: Actor, session: Session, entry: Entry) -> Session | None:
    result = entry.exchange.result if entry.exchange else None
    if not result or not result.subagent_id:
        return None
    own = Session.objects.visible_to(actor).filter(owner_id=session.owner_id, agent=session.agent)
    return own.filter(source_id=column_text(result.subagent_id)).first()
