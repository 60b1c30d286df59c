from sessions_app.models.compaction import Compaction
from sessions_app.models.injection import Injection
from sessions_app.models.message import BodyBlock, Message
from sessions_app.models.note import Mining, Note
from sessions_app.models.push import PushedBlock
from sessions_app.models.request import Request, Step
from sessions_app.models.session import Project, Session, SuggestedTitle
from sessions_app.models.source import ArchiveBlock, Source
from sessions_app.models.stored import Receipt, StoredMessage, StoredSession

__all__ = [
    "ArchiveBlock",
    "BodyBlock",
    "Compaction",
    "Injection",
    "Message",
    "Mining",
    "Note",
    "Project",
    "PushedBlock",
    "Receipt",
    "Request",
    "Session",
    "Source",
    "Step",
    "StoredMessage",
    "StoredSession",
    "SuggestedTitle",
]
