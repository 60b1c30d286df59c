"""Spending a budget on the facts, the ones that an agent can least do without first."""

from collections.abc import Sequence

from sessions_app.compaction.digest import lines
from sessions_app.compaction.digest.gathering import gather_facts
from sessions_app.compaction.digest.names import names_in
from sessions_app.compaction.digest.page import FRAMING, Block, Page, Section
from sessions_app.compaction.digest.prose import UNITS_PER_TOKEN, abridge, fenced, shorten
from sessions_app.transcript import Message

_EMPTY = "None recorded."
_NO_ROOM = "No room for it."
_SKELETON = sum(len(f"## {section}\n{_NO_ROOM}\n\n") for section in Section)


def write_digest(messages: Sequence[Message], *, budget: int = 4000, focus: str = "") -> str:
    """A briefing in seven sections that stands for `messages`, in at most `budget` tokens."""
    facts = gather_facts(messages)
    room = budget * UNITS_PER_TOKEN
    if room < _SKELETON + len(FRAMING) + 100:
        return abridge(facts.requests[facts.latest_index].text, room) if facts.requests else ""
    page = Page(room - _SKELETON - len(FRAMING))
    total = page.room
    if facts.requests:
        latest = facts.requests[facts.latest_index].text
        page.put(Block.LATEST, 0, fenced(abridge(latest, total // 2)))
    page.fill(Block.OPENING, [(0, shorten(facts.opening, 400))], total * 0.1)
    if facts.root:
        page.put(Block.CHANGED, -1, lines.root_line(facts.root))
    page.fill(
        Block.CHANGED, enumerate(lines.folder_lines(facts.changed_files, facts.root)), total * 0.3
    )
    page.fill(
        Block.CONSTRAINTS,
        [(i, f"- {c.text}") for i, c in enumerate(facts.constraints)][::-1],
        total * 0.15,
    )
    page.fill(
        Block.TODOS, enumerate(lines.todo_line(t) for t in facts.todos if t.is_open), total * 0.1
    )
    page.fill(
        Block.FAILURES,
        [(i, lines.failure_line(f, facts.root)) for i, f in enumerate(facts.failures)][::-1],
        total * 0.08,
    )
    page.fill(
        Block.REQUESTS,
        [(i, lines.request_line(r, 160)) for i, r in enumerate(facts.requests[:-1])][::-1],
        total * 0.2,
    )
    if facts.reply:
        page.put(Block.REPLY, 0, fenced(abridge(facts.reply, total // 10)))
    said = set(names_in(page.text()))
    names = ", ".join(name for name in facts.names if name not in said)
    if names:
        page.put(Block.NAMES, 0, shorten(names, min(page.room - 30, (total - page.room) // 2)))
    sections = (f"## {section}\n{page.section(section) or _EMPTY}" for section in Section)
    return "\n\n".join([FRAMING, *sections])
