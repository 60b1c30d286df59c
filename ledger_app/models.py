from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from functools import reduce
from operator import add

from django.conf import settings
from django.db import models
from django.urls import reverse

from core_app.access import OwnedQuerySet
from core_app.text import counted, short_count
from ledger_app.rules.engram import LONGEST_WORKSPACE
from ledger_app.rules.figures import Figures
from ledger_app.rules.findings import WasteKind
from sessions_app.models import Folder, Session
from sessions_app.models.session import SessionPartQuerySet
from sessions_app.rules.carried.items import LONGEST_NAME
from sessions_app.rules.prices import dollars


class FigureColumns(models.Model):
    """Has a column for each field of `Figures`."""

    class Meta:
        abstract = True


for _name in Figures._fields:
    models.BigIntegerField().contribute_to_class(FigureColumns, _name)


def sum_of(columns: Iterable[str]) -> models.Sum:
    """The total of these columns, over all rows."""
    return models.Sum(reduce(add, map(models.F, columns)))


class LedgerEntry(FigureColumns):
    """A quarter of an hour of one session: a model's spend, or what one compaction saved."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    at = models.DateTimeField()
    day = models.DateField()
    model = models.CharField(max_length=200, blank=True)
    source = models.CharField(max_length=10, blank=True)  # blank for spend
    # No foreign key: reading a log again replaces its compactions and keeps their uids.
    compaction_uid = models.CharField(max_length=16, blank=True)

    objects = SessionPartQuerySet["LedgerEntry"].as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["session", "at"], name="entry_session_time"),
            models.Index(fields=["day"], name="entry_day"),
            models.Index(fields=["compaction_uid"], name="entry_compaction"),
            models.Index(
                fields=["day", "session"],
                condition=models.Q(unpriced_requests__gt=0),
                name="entry_unpriced",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.source or 'spend'} at {self.at}"


class LedgerBucket(FigureColumns):
    """The sum of a local day's entries."""

    day = models.DateField()
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    client = models.CharField(max_length=100, blank=True)
    folder = models.ForeignKey(Folder, models.CASCADE, related_name="+", db_index=False)
    agent = models.CharField(max_length=20)
    model = models.CharField(max_length=200, blank=True)
    source = models.CharField(max_length=10, blank=True)

    objects = OwnedQuerySet["LedgerBucket"].as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["day", "owner", "client", "folder", "agent", "model", "source"],
                name="bucket_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.source or 'spend'} on {self.day}"


class BookedSession(models.Model):
    """What a session's entries were worked out with. If that changes, they are redone."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True)
    folder = models.ForeignKey(Folder, models.CASCADE, related_name="+", db_index=False)
    settings_digest = models.CharField(max_length=16)  # see `entries.settings_digest`
    session_digest = models.CharField(max_length=100)  # see `booking._session_digest`
    # See `timelines.MessageFacts`. With these, a deleted session keeps its savings.
    message_facts = models.JSONField(default=dict)
    # An `AgentHabit`, fixed at its first use, so that later logs change no booked figure.
    agent_habit = models.JSONField(null=True)
    lookups = models.JSONField(null=True)  # see `rules.read_backs.Lookups`
    open_slot = models.BinaryField(default=b"")  # a packed `entries.OpenSlot`, or nothing
    is_reviewed = models.BooleanField(default=False)  # its findings are up to date

    objects = SessionPartQuerySet["BookedSession"].as_manager()

    def __str__(self) -> str:
        return f"booking of session {self.session_id}"


class Promise(models.Model):
    """What a replay of the advised policy projected before the user connected an agent."""

    owner = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True)
    day = models.DateField()  # of connecting
    share = models.FloatField(null=True)  # of the spend; None if there was none

    def __str__(self) -> str:
        return f"promise of {self.day}"


class Finding(models.Model):
    """Something that a session paid for and need not have."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=20)
    day = models.DateField(db_index=True)  # of the first request that paid, as is the model
    model = models.CharField(max_length=200, blank=True)
    pico = models.BigIntegerField()
    tokens = models.BigIntegerField()
    requests = models.PositiveIntegerField()
    seconds = models.BigIntegerField()
    subject = models.CharField(max_length=200, blank=True)
    message_key = models.CharField(max_length=200, blank=True)
    first_message_key = models.CharField(max_length=200, blank=True)

    objects = SessionPartQuerySet["Finding"].as_manager()

    # Of its shares within a scope. See `findings.ranked`.
    pico_here: int
    day_here: date

    def __str__(self) -> str:
        return f"{self.kind} on {self.day}"

    def get_absolute_url(self) -> str:
        session, key = self.session, self.message_key
        return reverse("message", args=[session.uid, key]) if key else session.get_absolute_url()

    @property
    def cost_usd(self) -> Decimal:
        return dollars(self.pico_here)

    @property
    def whole_cost_usd(self) -> Decimal:
        return dollars(self.pico)

    @property
    def text(self) -> str:
        size, requests = f"{short_count(self.tokens)} tokens", counted(self.requests, "request")
        carried, read_again = f"carried through {requests}", f"{size} were read again in full"
        return {
            WasteKind.PAUSE: f"After a pause of {_duration(self.seconds)}, {read_again}",
            WasteKind.MODEL_SWITCH: f"After a change to {self.subject}, {read_again}",
            WasteKind.LARGE_OUTPUT: f"{self.subject or 'Tool'} output of {size} was {carried}",
            WasteKind.REPEATED_READ: f"{self.subject} returned the same {size} again, {carried}",
            WasteKind.PAST_SOFT_TIER: f"{requests} carried a long context, of up to {size}",
        }[WasteKind(self.kind)]


class FindingShare(models.Model):
    """What a finding added to one day's requests to one model."""

    finding = models.ForeignKey(Finding, models.CASCADE, related_name="shares")
    day = models.DateField(db_index=True)
    model = models.CharField(max_length=200, blank=True)
    pico = models.BigIntegerField()

    def __str__(self) -> str:
        return f"share of {self.day}"


def _duration(seconds: int) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600)):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit}"
    return f"{seconds // 60} min"


class CarriedCost(models.Model):
    """What a session paid on one day to carry one item, and how often it used that."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    day = models.DateField(db_index=True)
    model = models.CharField(max_length=200, blank=True)
    kind = models.CharField(max_length=20)
    name = models.TextField()
    source = models.CharField(max_length=LONGEST_NAME, blank=True)
    sent = models.BigIntegerField()  # tokens, summed over the requests
    unpriced = models.BigIntegerField()  # the part of those that has no price
    pico = models.BigIntegerField()
    requests = models.PositiveIntegerField()
    uses = models.PositiveIntegerField()

    objects = SessionPartQuerySet["CarriedCost"].as_manager()

    def __str__(self) -> str:
        return f"{self.name} on {self.day}"


class CarriedDay(models.Model):
    """A session's system prompt on one day, and the listing that it held several times."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    day = models.DateField(db_index=True)
    model = models.CharField(max_length=200, blank=True)
    requests = models.PositiveIntegerField()
    system_sent = models.BigIntegerField()
    itemized_sent = models.BigIntegerField()
    repeat_sent = models.BigIntegerField()
    repeat_pico = models.BigIntegerField()
    # A `rules.carrying.Repeat`, the same on each of the session's days.
    repeat_copies = models.PositiveIntegerField()
    repeat_tokens = models.BigIntegerField()
    repeat_kind = models.CharField(max_length=20, blank=True)
    repeat_key = models.CharField(max_length=200, blank=True)

    objects = SessionPartQuerySet["CarriedDay"].as_manager()

    def __str__(self) -> str:
        return f"carried on {self.day}"


class SessionStart(models.Model):
    """What a session began with, to compare with the project's later ones."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    at = models.DateTimeField(db_index=True)
    packed = models.BinaryField()  # a `rules.removals.Start`

    objects = SessionPartQuerySet["SessionStart"].as_manager()

    def __str__(self) -> str:
        return f"start at {self.at}"


class EngramDayQuerySet(OwnedQuerySet["EngramDay"]):
    has_client = False


class EngramDay(models.Model):
    """A workspace's day in dsh-engram's ledger, in its own units."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    workspace = models.CharField(max_length=LONGEST_WORKSPACE)
    name = models.CharField(max_length=LONGEST_WORKSPACE)
    day = models.DateField()
    sessions = models.BigIntegerField()
    requests = models.BigIntegerField()
    injected_characters = models.BigIntegerField()
    avoided_characters = models.BigIntegerField()
    rewrites = models.BigIntegerField()
    rewrite_characters = models.BigIntegerField()

    objects = EngramDayQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "day", "workspace"], name="engram_day_once")
        ]

    def __str__(self) -> str:
        return f"{self.workspace} on {self.day}"
