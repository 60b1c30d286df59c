"""Resuming writes a new session file. The file that was imported is never touched."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from core_app.access import Actor
from core_app.errors import KramwebError, NotFound
from core_app.home import write_atomically
from core_app.shapes import Json
from sessions_app.models import Compaction, Folder, Session, Source
from sessions_app.models.session import API_AGENT
from sessions_app.resume import carried
from sessions_app.resume.shell import Shell, is_directory_name, normal_directory
from sessions_app.resume.target import ResumeTarget, agent_home
from sessions_app.rules.context.pairing import tool_rounds
from sessions_app.rules.formats.handover import write_context
from sessions_app.rules.formats.profiles import Profile, profile_holding
from sessions_app.rules.formats.registry import writers
from sessions_app.rules.formats.writing import SessionWriter, new_session_id, resume_mark
from sessions_app.rules.identity import session_uid
from sessions_app.rules.packing.positions import starts_as_before
from sessions_app.rules.projects.paths import is_local, parse
from sessions_app.rules.transcript import Message, Relation
from sessions_app.rules.work.handed_todos import with_last_call, with_reminder
from sessions_app.rules.work.todos import find_todos
from sessions_app.signals import usage_changed
from sessions_app.storage import figures
from sessions_app.storage.archive import position_of
from sessions_app.storage.history import context_without, current_context
from sessions_app.storage.links import link_of

DEFAULT_AGENT = "claude"

_AGENT_ID = re.compile(r"[0-9a-zA-Z][0-9a-zA-Z-]*")


@dataclass(frozen=True)
class Resumption:
    agent: str
    source_id: str
    path: str
    command: str
    written: bool  # false where the agent's own file serves as it is
    warning: str


def resume(
    actor: Actor, session: Session, *, agent: str = "", cwd: str = "", new: bool = False
) -> Resumption:
    """Make the session ready for an agent on this machine."""
    is_same_folder = not cwd or _as_found_here(cwd) == _as_found_here(default_directory(session))
    is_unchanged = not new and agent in ("", session.agent) and is_same_folder
    if is_unchanged and (own := own_resumption(session)):
        return own
    target = choose_target(session, agent, cwd, here=True)
    if not session.is_demo:
        hand_over(actor, session, target, save_to=target.path)
        return resumption_of(target)
    path = Path.cwd() / target.path.name  # where a download would leave it
    hand_over(actor, session, target, save_to=path)
    warning = "A demo session stays out of the agent's folder until you run this command."
    command = target.command_after_download
    return Resumption(target.agent, target.session_id, str(path), command, True, warning)


def newest_in(actor: Actor, folder: str) -> Session:
    """The session that the user last worked in there, with whichever agent."""
    # Agents log a folder with or without its links followed.
    paths = Folder.objects.changeable_by(actor).values_list("path", flat=True)
    spellings = [path for path in paths if is_local(parse(path)) and _as_found_here(path) == folder]
    here = Q(folder__path__in=spellings, moved_to="") | Q(moved_to=folder)
    sessions = Session.objects.changeable_by(actor).filter(here, is_demo=False, is_warmup=False)
    sessions = sessions.exclude(relation=Relation.SUBAGENT).exclude(agent=API_AGENT)
    if newest := sessions.filter(message_count__gt=0).order_by("last_active_at", "pk").last():
        return newest
    raise NotFound(f"No session was started in {folder}; `kramweb sessions` lists the others.")


def is_download(session: Session) -> bool:
    """A server's own agent folders are not its users', and a demo stays out of the real ones."""
    return bool(settings.REQUIRE_LOGIN) or session.is_demo


def default_agent(session: Session) -> str:
    return session.agent if session.agent in writers() else DEFAULT_AGENT


def default_directory(session: Session) -> str:
    if session.is_demo:  # its project exists nowhere
        return "" if settings.REQUIRE_LOGIN else str(Path.home())
    folders = (session.moved_to, session.folder.path)
    return normal_directory(next(filter(is_directory_name, folders), ""))


def choose_target(session: Session, agent: str, cwd: str, *, here: bool) -> ResumeTarget:
    cwd = cwd or default_directory(session) or (str(Path.cwd()) if here else "")
    cwd = normal_directory(cwd) if settings.REQUIRE_LOGIN and not here else _as_found_here(cwd)
    agent = agent or default_agent(session)
    return target_for(session, agent, new_session_id(timezone.now()), cwd, here=here)


def target_for(
    session: Session, agent: str, session_id: str, cwd: str, *, here: bool
) -> ResumeTarget:
    choice = carried.model_choice(session, agent)
    profile = _profile_of(session) if here and agent == session.agent else None
    return ResumeTarget(agent, session_id, cwd, choice, here, profile)


def _profile_of(session: Session) -> Profile | None:
    if session.agent not in writers():
        return None
    paths = session.sources.exclude(state=Source.State.SUPERSEDED).values_list("path", flat=True)
    return profile_holding(list(map(Path, paths)), session.agent, Path.home(), os.environ)


def resumption_of(target: ResumeTarget) -> Resumption:
    path, warning = str(target.path), _warning(target.cwd)
    return Resumption(target.agent, target.session_id, path, target.command, True, warning)


def own_resumption(session: Session, *, here: bool = True) -> Resumption | None:
    """The agent's own command, if its own file holds the context as it stands."""
    if (
        session.agent not in writers()
        or session.is_demo
        or session.relation == Relation.SUBAGENT
        or not _AGENT_ID.fullmatch(session.source_id)
        or pending_compactions(session)
    ):
        return None
    profile = _profile_of(session) if here else None
    path = _own_file(session, profile) if here else ""
    if (here and not path) or _has_orphan_result(session):
        return None
    cwd = default_directory(session)
    shell = Shell(cwd, profile.environment if profile else None)
    # The agent forgets some settings of its own file too. A writer knows which, and writes nothing.
    writer = writers()[session.agent](new_session_id(timezone.now()), cwd)
    root = agent_home(session.agent, profile).root if here else None
    writer.keep_model(carried.model_choice(session, session.agent), root)
    command = shell.run([*writer.command(session.source_id, path), *writer.options])
    warning = _warning(cwd) if here and cwd else ""
    return Resumption(session.agent, session.source_id, path, command, False, warning)


def pending_compactions(session: Session) -> list[Compaction]:
    """Our compactions that shape the context but have not reached the agent, oldest first."""
    pending: list[Compaction] = []
    for compaction in session.compactions.standing().light():
        if compaction.state != Compaction.State.APPLIED:
            pending.append(compaction)
        elif compaction.covers:
            pending = []
    return pending


def hand_over(
    actor: Actor,
    session: Session,
    target: ResumeTarget,
    *,
    save_to: Path | None = None,
    without: Compaction | None = None,
) -> SessionWriter:
    """The new file. Without `save_to`, the caller delivers it.

    `without` is a compaction that the agent took, and that the new session is not to have.
    """
    pending = [] if without else pending_compactions(session)
    writer = target.writer(_mark(session, target, pending))
    context = context_without(without) if without else carried.readable_context(session)
    todo_log = carried.todo_log(session)
    todos, is_native = find_todos(todo_log), target.agent == session.agent
    files: dict[Path, bytes] = {}
    if is_native and save_to == target.path:
        parent_id = session.source_id if _AGENT_ID.fullmatch(session.source_id) else ""
        files = writer.task_files(target.home.root, parent_id, todos)
    if is_native and any(todo.is_open for todo in todos):
        context = with_last_call(context, todo_log, writer.todo_tool)
    if not (is_native and save_to == target.path and link_of(session)):
        context = carried.with_way_to_read(context)
    _write_session(writer, session, context if files else with_reminder(context, todos))
    if save_to:
        _save(files | {save_to: writer.encode()})
    _note_resumed(actor, session, pending)
    if without:
        _note_copy(without, target.session_id)
    return writer


def _mark(session: Session, target: ResumeTarget, pending: list[Compaction]) -> Json:
    realized = pending[-1].uid if pending else ""
    # Name the parent by the agent's id, which holds in any store, unless that id is ambiguous.
    is_plain = session.uid == session_uid(session.owner_id, session.agent, session.source_id)
    parent_id = session.source_id if is_plain else session.uid
    return resume_mark(target.session_id, session.agent, parent_id, realized)


def _write_session(writer: SessionWriter, session: Session, context: list[Message]) -> None:
    header_lines = len(writer.records)
    write_context(writer, context, session.agent)
    if len(writer.records) == header_lines:
        raise KramwebError("This session has no messages to resume.")
    writer.note_model()
    if session.title:
        writer.name(session.title)


def _save(files: dict[Path, bytes]) -> None:
    for path, data in files.items():
        try:
            write_atomically(path, data)
        except OSError as error:
            raise KramwebError(f"Cannot write to {path.parent}: {error.strerror}.") from error


def _note_resumed(actor: Actor, session: Session, pending: list[Compaction]) -> None:
    ready = Compaction.objects.changeable_by(actor).filter(
        pk__in=[compaction.pk for compaction in pending], state=Compaction.State.READY
    )
    with transaction.atomic():
        if ready.update(state=Compaction.State.RESUMED):
            figures.refresh(session)
            usage_changed.send(Session, changes={session.pk: pending[0].at})


@transaction.atomic
def _note_copy(undone: Compaction, source_id: str) -> None:
    """For the ledger, since this session inherits no saving from that compaction."""
    row = Compaction.objects.select_for_update().get(pk=undone.pk)
    row.details.setdefault("undone_in", {})[source_id] = True
    row.save(update_fields=["details"])


def _own_file(session: Session, profile: Profile | None) -> str:
    """The imported file, if it is still where the agent looks and has lost nothing."""
    folder = agent_home(session.agent, profile).sessions.resolve()
    sources = session.sources.exclude(state=Source.State.SUPERSEDED)
    for source in sources.filter(splice__isnull=True):
        path = Path(source.path)
        is_there = path.suffix == ".jsonl" and path.is_file()
        if is_there and path.resolve().is_relative_to(folder):
            return str(path) if starts_as_before(path, position_of(source)) else ""
    return ""


def _has_orphan_result(session: Session) -> bool:
    """Whether a result lacks its call, for which a provider refuses the whole session."""
    return any(orphans for _, _, orphans in tool_rounds(current_context(session, whole=False)))


def _as_found_here(cwd: str) -> str:
    """The folder as an agent on this machine will see it."""
    if not cwd.isprintable():
        return cwd
    cwd = os.path.expanduser(cwd)  # noqa: PTH111 (pathlib's fails on an unknown user)
    return os.path.realpath(cwd) if Path(cwd).is_absolute() else normal_directory(cwd)


def is_folder(path: Path) -> bool:
    try:
        return path.is_absolute() and path.is_dir()
    except OSError:
        return False


def _warning(cwd: str) -> str:
    if is_folder(Path(cwd)):
        return ""
    return f"The working directory {cwd} does not exist here; create it, or choose another."
