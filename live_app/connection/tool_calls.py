"""An agent's tool calls: reading back for it, swapping long output, and giving hints."""

import logging
import os
import threading
from datetime import UTC, datetime
from pathlib import Path

import psutil
from django.db import connection, transaction

from core_app import database
from core_app.errors import KramwebError
from core_app.home import home
from live_app.connection.links import LeftAlone, Link
from live_app.hints import tasks
from live_app.hints.hooked import HookedSession
from live_app.injections import SWAP, record_injection
from live_app.recall.history_tool import recall
from live_app.rules import history_tool, swaps
from live_app.rules.folders import state_folder
from live_app.rules.hints import HintNote, NoteKind
from live_app.rules.hook_state import FinishedCall, HookState, forget_old, remembered
from live_app.rules.offers import history_tool_of
from live_app.rules.protocol import CallTool, Done, Prompted, ToolAnswer, ToolEdit, ToolFinished
from live_app.rules.tool_triage import HINTS, SHELL_TOOL, SWAP_OUTPUT, SWAPPED_CHARACTERS
from sessions_app.ingest.catching_up import catch_up
from sessions_app.models import Session
from sessions_app.rules.context.characters import text_tokens
from sessions_app.rules.transcript import Relation
from sessions_app.signals import usage_changed

logger = logging.getLogger(__name__)

STATE_SECONDS = 10  # that parallel calls wait for each other's turn at the session's state
MINING_SECONDS = 3  # that a hint waits for notes which are still being mined


def book_tool(link: Link) -> None:
    """Every request carries the tool's definition, since the agent started this process."""
    if not link.is_tool_booked and (session := link.stored()):
        started = datetime.fromtimestamp(psutil.Process().create_time(), UTC)
        if not session.injections.filter(block=history_tool.BLOCK).exists():
            record_injection(session, history_tool.BLOCK, history_tool.TOKENS, at=started)
            subagents = session.children.filter(relation=Relation.SUBAGENT)  # they carry it too
            changes = dict.fromkeys(subagents.values_list("pk", flat=True), started)
            usage_changed.send(Session, changes=changes)
        link.is_tool_booked = True


def read_back(link: Link, call: CallTool) -> ToolAnswer:
    try:
        text, image, media_type = recall(_caller(link, call.subagent_id), call.arguments)
    except KramwebError as error:
        return ToolAnswer(text=str(error), is_error=True)
    return ToolAnswer(text=text, image=image, media_type=media_type)


def _caller(link: Link, subagent_id: str) -> Session:
    link.require_allowed()
    try:
        session = link.caught_up()
    except KramwebError:
        if not (stored := link.stored()):  # what was folded away is there already
            raise
        session = stored
    if not subagent_id.isalnum():
        return session
    log = Path(link.named.path).with_suffix("") / "subagents" / f"agent-{subagent_id}.jsonl"
    if log.is_file():
        catch_up(link.actor, log)
    source_id = _hooked(link, subagent_id).info.source_id
    return session.children.filter(source_id=source_id, deleted_at=None).first() or session


def after_tool(link: Link, finished: ToolFinished) -> ToolEdit | Done:
    """What the agent is given has been stored and booked first."""
    try:
        link.require_allowed()
    except LeftAlone:
        return Done()
    call, addition = finished.call, ""
    if HINTS in link.flags:

        def find(tag: str, file_path: str) -> list[HintNote]:
            if link.mining:
                link.mining.join(MINING_SECONDS)
            found = _hooked(link, finished.subagent_id).notes_about(tag, file_path)
            return [HintNote(NoteKind(n.kind), n.text, n.tags, n.file_path, n.pk) for n in found]

        with remembered(_state_folder(link, finished.subagent_id), STATE_SECONDS) as state:
            followed = FinishedCall(call.name, call.arguments, finished.output, finished.is_error)
            state.after_tool(followed, link.named.cwd, find)
            addition = _booked_hints(link, finished.subagent_id, state)
    output = _swapped(link, finished) if SWAP_OUTPUT in link.flags and finished.has_tool else None
    return ToolEdit(output=output, addition=addition) if output or addition else Done()


def before_prompt(link: Link, _: Prompted) -> ToolEdit | Done:
    try:
        link.require_allowed()
    except LeftAlone:
        return Done()
    if link.mining is None:
        link.mining = threading.Thread(target=_mine_notes, args=[link], daemon=True)
        link.mining.start()
    with remembered(_state_folder(link, ""), STATE_SECONDS) as state:
        state.after_turn()
        addition = _booked_hints(link, "", state)
    return ToolEdit(addition=addition) if addition else Done()


def _swapped(link: Link, finished: ToolFinished) -> str | None:
    call, output = finished.call, finished.output
    if call.name.lower() != SHELL_TOOL.lower() or len(output) <= SWAPPED_CHARACTERS:
        return None
    session = _hooked(link, finished.subagent_id)
    with transaction.atomic():
        uid = session.keep_output(output, swaps.label_of(call.arguments), call.id, call.name)
        text = swaps.stand_in(output, uid, tool=history_tool_of(link.named.agent))
        replaced = text_tokens(output)
        record_injection(session.opened(), SWAP + uid, text_tokens(text), replaced_tokens=replaced)
    return text


def _booked_hints(link: Link, subagent_id: str, state: HookState) -> str:
    if not state.waiting:
        return ""
    session = _hooked(link, subagent_id)
    with transaction.atomic():
        for hint in state.waiting:
            session.book_addition(os.urandom(8).hex(), text_tokens(hint.text), kind=hint.kind)
    said, state.waiting = state.waiting, []
    return "\n".join(hint.text for hint in said)


def _mine_notes(link: Link) -> None:
    """Here and not in the worker, since no server may be running."""
    forget_old(home())
    try:
        with database.failures_explained():
            tasks.mine_here(link.actor, link.named.cwd)
    except KramwebError as error:
        logger.warning("Notes could not be mined: %s", error)
    finally:
        connection.close()


def _hooked(link: Link, subagent_id: str) -> HookedSession:
    named = link.named
    return HookedSession(link.actor, named.id, named.cwd, subagent_id, agent=named.agent)


def _state_folder(link: Link, subagent_id: str) -> Path:
    return Path(state_folder(str(home()), link.named.id, subagent_id))
