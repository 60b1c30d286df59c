"""What an agent's folder provides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any, ClassVar, Self

from msgspec import Struct, field

from core_app.errors import KramwebError
from core_app.shapes import Json
from sessions_app.rules.carried.items import Switch
from sessions_app.rules.formats.tool_free import ToolFreeCli
from sessions_app.rules.formats.writing import AgentHome, SessionWriter
from sessions_app.rules.listed import Item
from sessions_app.rules.transcript import Event, SessionInfo


class UnreadableFile(KramwebError):
    """The whole file fails, for the reason given."""


class UnknownFormat(UnreadableFile):
    """The file is no session. An error if the user named it; passed over in a folder."""


class EmptyFile(UnknownFormat):
    """The file holds no whole record yet."""


class BadRecord(KramwebError):
    """One record is skipped and counted, for the reason given."""


class OutOfReach(Exception):
    """A record points to history that the reader forgot. The log is replayed to bring it back."""


# What a reader needs from the small files beside a log. The store keeps it, as those files may go.
Notes = dict[str, str]

MOST_UNKNOWN_TYPES = 20
# Under the home folder: where Xcode keeps the folders of the agents that it runs.
XCODE_AGENTS = "Library/Developer/Xcode/CodingAssistant"


class Reader(Struct, kw_only=True, omit_defaults=True):
    """Turns records into events.

    Its fields are all its state. They are stored between syncs, so that a grown file is read
    from where it stopped: keep them serializable, and bounded once `forget` has run.
    """

    info: SessionInfo = field(default_factory=SessionInfo)
    problems: list[str] = []  # faults that skip no record; the caller empties the list
    has_forgotten: bool = False
    # Names the record being fed if it shares its line, and is otherwise blank. A reader that makes
    # keys by counting records leaves these out of the count, since stored keys do.
    salvaged: str = ""
    outline: bytes = b""  # of a document that is rewritten whole; packing keeps it here

    @classmethod
    def start(cls, path: PurePath) -> Self:
        """A reader for a new file. The path is a hint, and may no longer exist."""
        return cls()

    def take_notes(self, notes: Notes) -> None:
        """Called before the first record. A client may have pushed them, so trust none."""

    def feed(self, record: bytes) -> Iterable[Event]:
        """Read one line, or the whole of a document. An unknown record yields nothing."""
        raise NotImplementedError

    def note_unknown(self, record_type: object) -> None:
        """Count a record of a type that the reader neither uses nor knows to be of no use."""
        counts, name = self.info.unknown_records, str(record_type)[:60]
        if name in counts or len(counts) < MOST_UNKNOWN_TYPES:
            counts[name] = counts.get(name, 0) + 1

    def claim_session(self, source_id: str) -> None:
        """Name the session, refusing a record that belongs to another one."""
        if self.info.source_id not in ("", source_id):
            raise BadRecord("The record is another conversation; save each in a file of its own.")
        self.info.source_id = source_id

    def flush(self) -> Iterable[Event]:
        """Yield what is still being assembled. More records may be fed afterwards."""
        return ()

    def forget(self) -> None:
        """Cut the tables that grow with the log down to their newest entries."""

    def keep_newest(self, table: dict[str, Any], count: int) -> None:
        for key in list(table)[:-count]:
            del table[key]
            self.has_forgotten = True

    def need_whole_history(self) -> None:
        """Call it where the answer may lie in what was forgotten."""
        if self.has_forgotten:
            raise OutOfReach


class EntryReader(Reader):
    """Can also read a document's entries some at a time, as an `EntryLoader` gives them."""

    def feed_entries(self, document: bytes) -> Iterable[Event]:
        """Read a document that holds only the next entries."""
        raise NotImplementedError

    def close(self) -> Iterable[Event]:
        """Yield what follows the last entry."""
        raise NotImplementedError


class LoadedEntries(Struct):
    """With commas between the entries and `END` behind them, these make a document."""

    END: ClassVar[bytes] = b"]}"

    head: bytes
    entries: list[bytes]
    places: list[bytes]  # behind each entry; blank where loading cannot start


class EntryLoader:
    """Loads a database's session as a document, or only the end of that."""

    def __call__(self) -> bytes:
        loaded = self.all_entries()
        return loaded.head + b",".join(loaded.entries) + loaded.END

    def all_entries(self) -> LoadedEntries:
        raise NotImplementedError

    def entries_after(self, place: bytes) -> LoadedEntries | None:
        """None if anything has changed that bears on the entries before that place."""
        raise NotImplementedError


class Attachment(Struct, kw_only=True):
    """Tool output that the agent keeps in a file of its own."""

    name: str
    path: Path  # in the agent's own folder, never where a transcript says
    sha256: str = ""  # what the agent says it should be
    tool: str = ""
    created_at: datetime | None = None


@dataclass(frozen=True)
class ContainedSession:
    """One session of a database or a folder tree, as a document that the reader takes."""

    name: str
    fingerprint: str  # cheap to get, and changes when the session does
    modified: float
    load: Callable[[], bytes]


@dataclass(frozen=True)
class JoinedFiles:
    """How several logs of one session were made into one."""

    # For each log that fits in: what the keys of its messages now start with.
    key_prefixes: dict[Path, str]
    plain_key: str  # how the keys start that take such a prefix
    newest: Path  # the log that the agent writes on in
    start_there: int  # from here on, that log is the joined one from `start_here` on
    start_here: int


@dataclass(frozen=True, kw_only=True)
class Extension:
    """What an agent that can be connected is able to do, once it is."""

    folder: str  # where it is installed, within the agent's own folder
    history_tool: str  # the tool for reading back, as the model has to name it
    takes_placeholders: bool  # for single outputs, and not only a summary with a tail


@dataclass(frozen=True, kw_only=True)
class Format:
    """All that kramweb knows about one agent's logs. Most agents need only a few of the fields."""

    agent: str  # stored with each session, so it never changes
    label: str

    # Reading.
    reader: type[Reader]
    version: int = 1  # raise it when the reader improves: archives are then read again
    # Whether the first few decoded records (or the one document) are this format's.
    recognizes: Callable[[list[Any]], bool]
    # Saved once a run is over, so no agent works or waits at its end, whatever its file's date.
    is_saved_afterwards: bool = False
    # Splits a prompt into what the user typed and what the agent wrapped around it.
    split_prompt: Callable[[str], tuple[str, str]] = lambda text: (text, "")
    # The files of long tool output that belong to a session's file.
    attachments: Callable[[Path], Iterable[Attachment]] = lambda path: ()
    # Or, where sessions share a folder of them: the file for a name that a message gives.
    find_attachment: Callable[[Path, str], Path | None] = lambda path, name: None
    notes: Callable[[Path], Notes] = lambda path: {}
    # For a log that grows by lines: whether a record starts a session (True), follows an earlier
    # one (False) or does not say (None). It tells a new history from the rest of an emptied file.
    opens: Callable[[Json], bool | None] | None = None
    has_header: bool = False  # a whole log's first record is one, and `opens`
    # For a session that is spread over files: writes these plain logs of it as one, at the last
    # path, with what it inherits from its parent's log. Of equal logs, the earlier one counts.
    # None if they are copies or rivals rather than parts.
    join_files: Callable[[Sequence[Path], Path | None, Path], JoinedFiles | None] | None = None
    # By provider and model, the window that the agent works in if it is not simply the model's.
    window: Callable[[str, str], int | None] = lambda provider, model: None
    earlier_files: Callable[[Path], list[Path]] = lambda path: []  # given a later one

    # Resuming.
    writer: type[SessionWriter] | None = None
    # Only where its settings need not lie right above the first of its `folders`.
    agent_home: Callable[[Path, Mapping[str, str]], AgentHome] | None = None
    # Whether text that the agent injected describes the agent or its surroundings, not the work.
    # A resumed session leaves it out, since each agent says that afresh.
    describes_agent: Callable[[str], object] = lambda text: False
    # Whether it quotes the project's instructions file, which another agent may not read.
    quotes_instructions: Callable[[str], object] = lambda text: False

    extension: Extension | None = None

    # For what its log lists as sent with every request: how to stop that, and whose it is.
    switches: Callable[[Item], list[Switch]] = lambda item: []
    plugin_of: Callable[[Item], str] = lambda item: ""

    # How its CLI is run when the user has made it the summary command.
    tool_free: ToolFreeCli | None = None

    # Telling which session an MCP call comes from.
    mcp_session_key: str = ""  # the key of a request's `_meta` that holds the session's id
    mcp_call_key: str = ""  # the key that holds the tool call's id
    session_variable: str = ""  # gives the session's id to the programs that the agent starts
    logs_calls_first: bool = False  # so a session whose log lacks the call is not the caller

    # Finding sessions.
    # The usual folders, given a home folder and the environment. Resuming writes to the first.
    folders: Callable[[Path, Mapping[str, str]], list[Path]] = lambda home, environ: []
    # Files and folders to pass over, as regular expressions for the last names of a path.
    not_sessions: tuple[str, ...] = ()
    other_logs: tuple[str, ...] = ()  # the names of files to read that do not end as logs do
    # The newer file in which the agent carries on this file's session, if there is one.
    continued_in: Callable[[Path], Path | None] = lambda path: None

    # Sessions that lie in a database or are spread over a folder tree.
    # The sessions behind a file; None if the file is not this format's.
    members: Callable[[Path], list[ContainedSession] | None] = lambda path: None
    # Only those that were written last, found without looking at the others. None if unknown.
    recent_members: Callable[[Path], list[ContainedSession] | None] = lambda path: None
    # Whether those can change while the file stays the same. Any database counts already.
    is_container: Callable[[Path], bool] = lambda path: False
    # Where to look again when a file changes that holds only a part of a session.
    folder_to_rescan: Callable[[Path], Path | None] = lambda path: None

    def notes_beside(self, path: PurePath) -> Notes:
        # A pushed file's name is relative, and must not lead to a file of the server's.
        found = self.notes(Path(path)) if path.is_absolute() else {}
        return {name: value for name, value in found.items() if value}

    def attachments_beside(self, path: PurePath, named: Iterable[str]) -> dict[str, Attachment]:
        if not path.is_absolute():
            return {}
        found = {attachment.name: attachment for attachment in self.attachments(Path(path))}
        for name in named:
            if file := self.find_attachment(Path(path), name):
                found[name] = Attachment(name=name, path=file)
        return found

    def start_reader(self, path: PurePath, notes: Notes | None = None) -> Reader:
        reader = self.reader.start(path)
        reader.take_notes(self.notes_beside(path) if notes is None else notes)
        return reader


def folder_named_by(variable: str, home: Path, environ: Mapping[str, str]) -> Path | None:
    """For an agent that expands a `~` in the variable itself."""
    if not (text := environ.get(variable)):
        return None
    path = Path(text)
    return home.joinpath(*path.parts[1:]) if path.parts[:1] == ("~",) else path
