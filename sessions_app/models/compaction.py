import hashlib
from decimal import Decimal
from typing import Self

import msgspec
from django.db import models
from django.urls import reverse
from django.utils import timezone

from core_app.errors import Cancelled, NotFound
from core_app.text import clip, column_text
from sessions_app.models.session import Session, SessionPartQuerySet
from sessions_app.rules.context.pins import PinState, state_at
from sessions_app.rules.context.projection import Cover
from sessions_app.rules.digest.edits import SummaryEdit
from sessions_app.rules.packing.blocks import Bodies
from sessions_app.rules.prices import dollars, price_for
from sessions_app.rules.transcript import LEFT_OUT, TokenUsage

# The strategy of a summary that kramweb wrote into a resumed file, as read back from that file.
HANDOVER = "handover"
LOGGED = models.Q(origin="agent") | models.Q(is_in_agent=True)

REASONS = {
    "auto": "automatic",
    "overflow": "the provider refused the request",
    "emergency": "the window was out of room",
    "hard": "the window was nearly full",
    "soft:turn": "the window was getting full, at a new turn",
    "soft:check": "the window was getting full, after a test run",
    "soft:edits-done": "the window was getting full, after the edits",
    "soft:reads-done": "the window was getting full, after the reading",
    "size": "well past the chosen size",
    "size:turn": "past the chosen size, at a new turn",
    "size:check": "past the chosen size, after a test run",
    "size:edits-done": "past the chosen size, after the edits",
    "size:reads-done": "past the chosen size, after the reading",
    "cold": "the cache had gone cold",
    "messages": "past the limit on messages",
    "tokens": "past the limit on tokens",
    "ratio": "past its share of the window",
    "threshold": "past the size for pruning",
}


def compaction_uid(session: Session, key: str) -> str:
    return hashlib.sha256(f"{session.uid}\n{key}".encode()).hexdigest()[:16]


class CompactionQuerySet(SessionPartQuerySet["Compaction"]):
    def standing(self) -> Self:
        """Those that shape the context, oldest first."""
        rows = self.filter(state__in=Compaction.STANDING_STATES, is_abandoned=False)
        return rows.order_by("position", "pk")

    def ours(self) -> Self:
        return self.filter(origin=Compaction.Origin.KRAMWEB, is_copy=False)

    def logged(self) -> Self:
        """Those that are read from the agent's log."""
        return self.filter(LOGGED)

    def without_handovers(self) -> Self:
        """A handover shapes the context, but the compaction took place in the parent."""
        return self.exclude(strategy=HANDOVER)

    def light(self) -> Self:
        """Without the columns that can be long."""
        return self.defer("summary", "replacements", "carried", "details", "head_keys", "kept_keys")

    def named(self, uid: str) -> "Compaction":
        found = self.select_related("session").filter(uid=column_text(uid)).first()
        if found is None:
            raise NotFound(f"There is no compaction {clip(uid, 40)!r}.")
        return found


class Compaction(models.Model):
    """A change to what the model sees, ours or the agent's. It changes no message."""

    class Origin(models.TextChoices):
        KRAMWEB = "kramweb"
        AGENT = "agent"

    class State(models.TextChoices):
        DRAFT = "draft"  # written, and waiting for the user to keep it
        READY = "ready"  # kept; an imported session saves nothing until it is resumed
        RESUMED = "resumed"
        APPLIED = "applied"  # the agent's own, or made on an API session
        UNDONE = "undone"
        FAILED = "failed"  # changed nothing, but may have cost something

    STANDING_STATES = (State.READY, State.RESUMED, State.APPLIED)

    uid = models.CharField(max_length=16, unique=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="compactions", db_index=False)
    key = models.CharField(max_length=200)  # the agent's is equal in every fork that copies it
    origin = models.CharField(max_length=10, choices=Origin)
    state = models.CharField(max_length=10, choices=State)
    strategy = models.CharField(max_length=20)  # from a log: "summary", "clear" or HANDOVER
    trigger = models.CharField(max_length=40, blank=True)
    at = models.DateTimeField(default=timezone.now)
    undone_at = models.DateTimeField(null=True)
    is_copy = models.BooleanField(default=False)  # taken over from another session
    is_abandoned = models.BooleanField(default=False)  # on a branch that was left

    # It came after the messages before `position`, the last of which is `after_key`.
    position = models.PositiveIntegerField()
    after_key = models.CharField(max_length=200, blank=True)

    # Whether a summary stands for the history before `tail_key`, or before `position`.
    covers = models.BooleanField(default=False)
    tail_key = models.CharField(max_length=200, blank=True)
    head_keys = models.JSONField(default=list)
    kept_keys = models.JSONField(default=list)
    is_encrypted = models.BooleanField(default=False)
    pin_states = models.JSONField(default=list)  # of ours: each `PinState`, oldest first

    tokens_before = models.PositiveBigIntegerField(null=True)
    tokens_after = models.PositiveBigIntegerField(null=True)
    rewritten_tokens = models.PositiveBigIntegerField(default=0)  # of ours: what leaves the cache

    # Of ours that is ready: the user asked for it to be applied, so a connected agent takes it.
    awaits_agent = models.BooleanField(default=False)

    # Of ours that a running agent took through its extension.
    is_in_agent = models.BooleanField(default=False)
    answers_agent = models.BooleanField(default=False)  # it would else have written its own summary
    agent_threshold = models.PositiveBigIntegerField(null=True)  # where it compacts when left alone

    # What writing the summary cost, over all attempts.
    summary_model = models.CharField(max_length=200, blank=True)
    summary_usage = models.JSONField(null=True)
    summary_calls = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    details = models.JSONField(default=dict)

    summary = models.TextField(blank=True)
    replacements = models.JSONField(default=dict)  # message key -> its placeholder
    carried = models.BinaryField(default=b"")  # packed messages that only this record holds

    objects = CompactionQuerySet.as_manager()

    resume_command: str | None = None  # not stored: opens the copy that an undo has just written

    class Meta:
        indexes = [
            models.Index(fields=["session", "position"], name="compaction_position"),
            models.Index(fields=["-at"], name="compaction_recent"),
            models.Index(fields=["key"], name="compaction_key"),
            models.Index(fields=["trigger", "-tokens_before"], name="compaction_largest"),
            # The ledger's page asks for these few, and a row is long.
            models.Index(
                fields=["-at"], condition=models.Q(state="ready"), name="compaction_ready"
            ),
            models.Index(
                fields=["at"],
                condition=models.Q(is_in_agent=True),
                name="compaction_in_agent",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.strategy} {self.uid}"

    def get_absolute_url(self) -> str:
        return reverse("compaction", args=[self.uid])

    @property
    def artifact_uid(self) -> str | None:
        """The artifact that holds the covered messages as text."""
        uid: str | None = self.details.get("artifact")
        return uid

    @property
    def reason(self) -> str:
        """The trigger in plain words."""
        return REASONS.get(self.trigger, self.trigger)

    @property
    def is_cancelled(self) -> bool:
        """Programs know a fixed list of states, so this is a kind of FAILED."""
        return self.state == self.State.FAILED and self.details.get("code") == Cancelled.code

    @property
    def outcome(self) -> str:
        """The state as people are told it."""
        if self.is_waiting:
            return "waiting"
        if self.awaits_agent and self.state == self.State.UNDONE:
            return "called off"
        return "cancelled" if self.is_cancelled else self.state

    @property
    def stands(self) -> bool:
        return self.state in self.STANDING_STATES and not self.is_abandoned

    @property
    def is_waiting(self) -> bool:
        """For its agent to take it."""
        return self.awaits_agent and self.state == self.State.READY and not self.is_abandoned

    @property
    def is_logged(self) -> bool:
        """The agent's log holds it, so nothing that is done here changes what it left."""
        return self.origin == self.Origin.AGENT or self.is_in_agent

    @property
    def shortened_count(self) -> int:
        """Of the messages for which the model now sees a note."""
        return sum(text != LEFT_OUT for text in self.replacements.values())

    @property
    def is_handover(self) -> bool:
        return self.strategy == HANDOVER

    @property
    def edit(self) -> SummaryEdit | None:
        """What the user changed in the summary. Where that was not recorded, all is theirs."""
        if not self.details.get("edited"):
            return None
        recorded = msgspec.convert(self.details.get("edit"), SummaryEdit | None)
        return recorded or SummaryEdit(self.summary, is_rewrite=True)

    @property
    def pins(self) -> list[PinState]:
        return msgspec.convert(self.pin_states, list[PinState])

    @pins.setter
    def pins(self, states: list[PinState]) -> None:
        self.pin_states = msgspec.json.decode(msgspec.json.encode(states))

    @property
    def tokens_back(self) -> int:
        """What pins have brought back since its sizes were recorded."""
        return state_at(self.pins).tokens

    @property
    def usage(self) -> TokenUsage | None:
        return msgspec.convert(self.summary_usage, TokenUsage | None)

    @property
    def has_estimated_usage(self) -> bool:
        return bool(self.details.get("usage_estimated"))

    @property
    def summary_usd(self) -> Decimal | None:
        """What writing the summary cost; None where the log or the price list does not say."""
        if (usage := self.usage) is None:
            is_free = self.origin == self.Origin.KRAMWEB or not self.covers
            return Decimal(0) if is_free else None
        price = price_for(self.summary_model, self.at, usage.per_call(self.summary_calls).context)
        return dollars(price.cost(usage)) if price else None

    @property
    def cover(self) -> Cover:
        return Cover(
            key=self.uid,
            summary=self.summary,
            head_keys=self.head_keys,
            carried=list(Bodies(self.carried)) if self.carried else [],
            kept_keys=self.kept_keys,
        )
