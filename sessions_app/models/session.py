from datetime import timedelta
from typing import Self, TypeVar

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from core_app.access import Actor, OwnedQuerySet
from core_app.errors import Forbidden, KramwebError, NotFound
from sessions_app.models.project import Folder, Project
from sessions_app.rules.cache import CacheWrite, PromptCache
from sessions_app.rules.context.tiers import TIER_NAMES, Tiers
from sessions_app.rules.context.window import WindowOrigin
from sessions_app.rules.reasons import Reason, Status
from sessions_app.rules.status.ending import Ending
from sessions_app.rules.status.judging import Evidence, judge
from sessions_app.rules.status.states import Report, State
from sessions_app.rules.transcript import Relation

API_AGENT = "api"
ACTIVE_FOR = timedelta(minutes=15)
INFERRED_WINDOWS = (WindowOrigin.COMPACTIONS, WindowOrigin.BILL)
STATE_FIELDS = (
    *("packed_ending", "last_active_at", "asks_permission", "subagent_busy_at"),
    *("reported", "reported_at", "heard_at", "dismissed_at"),
)

Row = TypeVar("Row", bound=models.Model)


def is_colleagues_demo(actor: Actor, via: str = "") -> models.Q:
    """It is no part of the team's work. `via` leads to the session, as "session__" does."""
    return models.Q(**{f"{via}is_demo": True}) & ~models.Q(**{f"{via}owner": actor.user_id})


class SessionQuerySet(OwnedQuerySet["Session"]):
    def visible_to(self, actor: Actor) -> Self:
        sessions = super().visible_to(actor).filter(deleted_at=None)
        return sessions.exclude(is_colleagues_demo(actor)) if actor.is_staff else sessions

    def changeable_by(self, actor: Actor) -> Self:
        return super().changeable_by(actor).filter(deleted_at=None)

    def in_project(self, project: str) -> Self:
        """Those of the project with this name or path."""
        return self.filter(folder__in=Folder.objects.in_project(project))

    def named(self, reference: str) -> "Session":
        """The session with this id of ours, this id of the agent's, or a unique prefix."""
        if reference and "\0" not in reference:
            sessions = self.select_related("folder__project")
            exact = list(sessions.filter(uid=reference) or sessions.filter(source_id=reference)[:2])
            prefixed = sessions.filter(
                models.Q(uid__startswith=reference) | models.Q(source_id__startswith=reference)
            )
            # A subagent's id may start with its parent's.
            matches = exact or prefixed.exclude(relation=Relation.SUBAGENT)[:2] or prefixed[:2]
            matches = (
                matches or sessions.filter(former_ids__uid__startswith=reference).distinct()[:2]
            )
            if len(matches) > 1:
                raise KramwebError(f"More than one session matches {reference!r}.")
            if matches:
                return matches[0]
        raise NotFound(f"No session matches {reference!r}.")


class SessionPartQuerySet(OwnedQuerySet[Row]):
    """Rows that whoever sees their session may see."""

    scope = "session__"


class Session(models.Model):
    """A conversation, with the figures that its row in a list shows."""

    class TitleOrigin(models.IntegerChoices):
        PROMPT = 0
        SUGGESTION = 1
        AGENT = 2
        USER = 3

    class Deletion(models.TextChoices):
        CHOSEN = "chosen"  # by a person or a client, so it stays out
        WITH_PARENT = "parent"  # it comes back when its parent does
        EXPIRED = "expired"  # it comes back if it is used again
        LIFTED = "lifted"  # it comes back when its log is next read

    uid = models.CharField(max_length=16, unique=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    client = models.CharField(max_length=100, blank=True)
    agent = models.CharField(max_length=20)
    source_id = models.CharField(max_length=200, db_index=True)
    folder = models.ForeignKey(Folder, models.PROTECT, related_name="sessions")

    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    # Known before the parent is imported, and even if it never is.
    parent_uid = models.CharField(max_length=16, blank=True, db_index=True)
    relation = models.CharField(max_length=10, blank=True)
    # It came before its parent while exclusions were set, and leaves if that proves excluded.
    awaits_parent = models.BooleanField(default=False)
    awaits_history = models.BooleanField(default=False)  # that its log names and does not hold
    own_from = models.PositiveIntegerField(default=0)  # the position where copied history ends
    resumed_compaction_uid = models.CharField(max_length=16, blank=True, db_index=True)

    title = models.CharField(max_length=200, blank=True)
    title_origin = models.SmallIntegerField(choices=TitleOrigin, default=TitleOrigin.PROMPT)
    git_branch = models.CharField(max_length=200, blank=True)
    agent_version = models.CharField(max_length=200, blank=True)
    model = models.CharField(max_length=200, blank=True)
    provider = models.CharField(max_length=200, blank=True)  # in the agent's words
    effort = models.CharField(max_length=200, blank=True)
    moved_to = models.CharField(max_length=600, blank=True)  # a later working directory
    outcome = models.CharField(max_length=200, blank=True)
    is_warmup = models.BooleanField(default=False)
    shares_requests = models.BooleanField(default=False)  # with a fork or a subagent
    is_demo = models.BooleanField(default=False)
    is_starred = models.BooleanField(default=False)
    pinned_keys = models.JSONField(default=list)
    # A deleted session stays as an empty row: it keeps its spend and is not imported again.
    deleted_at = models.DateTimeField(null=True)
    deletion = models.CharField(max_length=10, choices=Deletion, blank=True)
    is_erased = models.BooleanField(default=False)  # the deletion has removed all its text
    restored_at = models.DateTimeField(null=True)  # retention counts from here too

    # Messages of an earlier generation are superseded history.
    generation = models.PositiveIntegerField(default=0)
    # In an API session, the generation up to which repeated messages have left the search index.
    sifted_generation = models.PositiveIntegerField(default=0)
    # It was stored by an older version, and `storage.backlog` has yet to look through it.
    awaits_survey = models.BooleanField(default=False)
    lacks_work = models.BooleanField(default=False)  # until then, or until its log is read again
    # Where the next message goes; `storage.cursor` reads it.
    cursor = models.BinaryField(default=b"")
    # Rises with every change, so that an open page can tell that it is behind.
    revision = models.PositiveBigIntegerField(default=0)

    started_at = models.DateTimeField(null=True)
    last_active_at = models.DateTimeField()
    message_count = models.PositiveIntegerField(default=0)
    turn_count = models.PositiveIntegerField(default=0)
    tool_call_count = models.PositiveIntegerField(default=0)
    request_count = models.PositiveIntegerField(default=0)
    step_count = models.PositiveIntegerField(default=0)
    compaction_count = models.PositiveIntegerField(default=0)
    subagent_count = models.PositiveIntegerField(default=0)
    secret_count = models.PositiveIntegerField(default=0)  # keys in it that nobody dismissed
    sparkline = models.JSONField(default=list)

    context_used = models.PositiveBigIntegerField(default=0)
    context_basis = models.CharField(max_length=10, default="estimated")
    context_parts = models.JSONField(default=dict)
    # What a compaction would leave that has not reached the agent. Empty once that goes on.
    prepared_parts = models.JSONField(default=dict)
    last_billed_at = models.DateTimeField(null=True)
    billed_model = models.CharField(max_length=200, blank=True)  # of the last bill
    cache_write = models.PositiveIntegerField(default=0)  # a `rules.cache.CacheWrite`
    largest_bill = models.PositiveBigIntegerField(default=0)
    logged_window = models.PositiveBigIntegerField(null=True)
    window = models.PositiveBigIntegerField(null=True)
    window_origin = models.CharField(max_length=12, blank=True)

    # What `state` is judged from. `ending` and `reported` are each a `rules.status` reason.
    ending = models.CharField(max_length=12, blank=True)  # as it will stay if nothing follows
    packed_ending = models.BinaryField(default=b"")
    asks_permission = models.BooleanField(default=True)  # before it runs some tools
    subagent_busy_at = models.DateTimeField(null=True)
    reported = models.CharField(max_length=12, blank=True)
    reported_at = models.DateTimeField(null=True, db_index=True)
    heard_at = models.DateTimeField(null=True)  # when its busy agent was last known to run
    dismissed_at = models.DateTimeField(null=True)  # when the state that was dismissed began

    # Kept by the ledger. No cost means that no request has a price.
    cost_usd = models.DecimalField(max_digits=15, decimal_places=6, null=True)
    has_unpriced_requests = models.BooleanField(default=False)

    objects = SessionQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["-last_active_at"], name="session_recent"),
            models.Index(fields=["owner", "-last_active_at"], name="session_owner_recent"),
            models.Index(fields=["owner"], condition=models.Q(is_demo=True), name="session_demo"),
        ]

    def __str__(self) -> str:
        return self.shown_title

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.uid])

    @classmethod
    def named(cls, actor: Actor, reference: str) -> "Session":
        """The session that the actor means, among those that they may see."""
        return cls.objects.visible_to(actor).named(reference)

    def require_changeable_by(self, actor: Actor) -> None:
        if not Session.objects.changeable_by(actor).filter(pk=self.pk).exists():
            raise Forbidden("Only its owner can change this session.")

    @property
    def project(self) -> Project:
        """For showing. Where the session ran is its `folder`."""
        return self.folder.project

    @property
    def shown_title(self) -> str:
        return self.title or "Untitled session"

    @property
    def has_log_file(self) -> bool:
        """Its messages come from an archived file, which can be exported and read again."""
        return self.agent != API_AGENT

    @property
    def compacts_in_place(self) -> bool:
        """Our compactions reach its agent's next request. Otherwise it has to be resumed."""
        return self.agent == API_AGENT

    @property
    def is_active(self) -> bool:
        return timezone.now() - self.last_active_at < ACTIVE_FOR

    @property
    def state(self) -> State:
        """It reads only the `STATE_FIELDS`."""
        report = Report(Reason(self.reported), self.reported_at) if self.reported_at else None
        evidence = Evidence(
            Ending.load(self.packed_ending),
            *(self.last_active_at, self.asks_permission, self.subagent_busy_at, report),
            self.heard_at,
        )
        return judge(evidence, timezone.now())

    @property
    def is_dismissed(self) -> bool:
        if self.dismissed_at is None:
            return False
        state = self.state
        return state.status is not Status.WORKING and state.since <= self.dismissed_at

    @property
    def tier(self) -> str:
        return self.tier_at(self.context_used)

    def tier_at(self, used: int) -> str:
        return Tiers.for_window(self.window).passed(used) if self.window else "unknown"

    @property
    def prepared_used(self) -> int:
        """The size of the context with all our compactions, whether or not the agent has them."""
        return sum(self.prepared_parts.values()) or self.context_used

    @property
    def gauge(self) -> "Gauge":
        return Gauge(self)

    @property
    def prepared_gauge(self) -> "Gauge":
        """Programs are told of the context that resuming would give."""
        return Gauge(self, self.prepared_parts)

    @property
    def holder(self) -> str:
        """Its name in the table of artifact references."""
        return f"session:{self.uid}"


class Gauge:
    """How full a session's window is. Every page, route and command reads it from here."""

    def __init__(self, session: Session, prepared: dict[str, int] | None = None) -> None:
        self.held = session.context_used  # by the agent
        self.used = sum(prepared.values()) if prepared else self.held
        self.basis = "estimated" if prepared else session.context_basis
        self.basis_name = "estimated" if self.basis == "estimated" else "measured"
        self.parts: dict[str, int] = prepared or session.context_parts  # with results by tool
        self.window, self.window_origin = session.window, session.window_origin
        self.is_window_inferred = self.window_origin in INFERRED_WINDOWS
        self.percent = round(100 * self.used / self.window) if self.window else None
        self.tiers = Tiers.for_window(self.window) if self.window else None
        self.tier = session.tier_at(self.used)
        self.tier_name = TIER_NAMES.get(self.tier, "")
        self.last_billed_at = session.last_billed_at
        self.is_cache_cold = True  # until a request is billed
        if session.last_billed_at:
            write = CacheWrite(session.cache_write)
            cache = PromptCache(session.billed_model, session.last_billed_at, write)
            self.is_cache_cold = cache.is_cold(timezone.now(), session.model)


class FormerId(models.Model):
    """The id of a session that proved to be a part of another, so that old links still work."""

    uid = models.CharField(max_length=16, unique=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="former_ids")
    key_prefix = models.CharField(max_length=20, blank=True)  # that its messages' keys gained

    def __str__(self) -> str:
        return self.uid


class SuggestedTitle(models.Model):
    """A title that one log gives to whichever session of its folder holds a message."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    folder = models.TextField()
    message_key = models.CharField(max_length=200)
    title = models.CharField(max_length=200)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "folder", "message_key"], name="suggestion_once"
            )
        ]

    def __str__(self) -> str:
        return self.title
