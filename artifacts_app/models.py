from functools import cached_property
from typing import Any, Self

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from artifacts_app import signals
from artifacts_app.rules import media, names
from artifacts_app.rules.shapes import TEXT, Corrupt, check_uid
from core_app.access import Actor, OwnedQuerySet
from core_app.errors import NotFound

USER_HOLDER = "user"
LEAVING_HOLDER = "leaving"  # keeps an artifact, but for nobody to see


class ArtifactQuerySet(OwnedQuerySet["Artifact"]):
    def visible_to(self, actor: Actor) -> Self:
        others = Reference.objects.exclude(holder=LEAVING_HOLDER)
        is_wanted = models.Exists(others.filter(artifact=models.OuterRef("artifact")))
        leaving = Reference.objects.filter(~is_wanted, holder=LEAVING_HOLDER)
        artifacts = super().visible_to(actor).exclude(pk__in=leaving.values("artifact"))
        if actor.is_staff:
            for _, uids in signals.hidden_sessions_wanted.send(Artifact, actor=actor):
                artifacts = artifacts.exclude(session_uid__in=uids)
        return artifacts

    def uncited(self) -> Self:
        return self.filter(~models.Exists(Reference.objects.filter(artifact=models.OuterRef("pk"))))

    def saved_by_users(self) -> Self:
        return self.filter(references__holder=USER_HOLDER)

    def disk_use(self) -> int:
        """Equal content counts once."""
        payloads = self.order_by().values("sha256").annotate(stored=models.Max("stored_size"))
        return int(payloads.aggregate(total=models.Sum("stored"))["total"] or 0)

    def named(self, actor: Actor, uid: str) -> "Artifact":
        """The artifact that the actor sees under this id; their own, if several have it."""
        matches = list(self.visible_to(actor).filter(uid=check_uid(uid)))
        if not matches:
            raise NotFound(f"Artifact {uid} was not found.")
        return min(matches, key=lambda artifact: artifact.owner_id != actor.user_id)


class Artifact(models.Model):
    """What is known about a payload. Artifacts with equal content share one stored file."""

    uid = models.CharField(max_length=20)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    client = models.CharField(max_length=100, blank=True)
    session_uid = models.CharField(max_length=16, blank=True, db_index=True)
    tool_call_id = models.CharField(max_length=200, blank=True)
    tool_name = models.CharField(max_length=200, blank=True)
    label = models.CharField(max_length=200, blank=True)  # a file's name, or a call's subject
    directory = models.CharField(max_length=600, blank=True)  # where a command saved it
    media_type = models.CharField(max_length=100, default=TEXT)
    size = models.PositiveBigIntegerField()
    stored_size = models.PositiveBigIntegerField()  # less if the payload is compressed
    sha256 = models.CharField(max_length=64, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ArtifactQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["-created_at", "-id"], name="artifact_newest")]
        # An imported workspace brings its own ids, which two people may both import.
        constraints = [models.UniqueConstraint(fields=["uid", "owner"], name="artifact_uid")]

    def __str__(self) -> str:
        return self.uid

    def get_absolute_url(self) -> str:
        return reverse("artifact", args=[self.uid])

    @property
    def is_image(self) -> bool:
        return media.is_image(self.media_type)

    @cached_property
    def name(self) -> str:
        """The label, without the secrets that a command may hold."""
        answers: Any = signals.masked_label_wanted.send(Artifact, label=self.label)
        return str(answers[0][1])

    @property
    def title(self) -> str:
        return self.name or names.stand_in(self.tool_name, is_image=self.is_image)

    @property
    def short_title(self) -> str:
        return names.shortened(self.title)

    def as_json(self) -> dict[str, object]:
        return {
            "id": self.uid,
            "session_id": self.session_uid or None,
            "tool_call_id": self.tool_call_id or None,
            "tool_name": self.tool_name,
            "label": self.name,
            "media_type": self.media_type,
            "size": self.size,
            "sha256": self.sha256,
            "created_at": int(self.created_at.timestamp()),
        }

    def damaged(self) -> Corrupt:
        return Corrupt(f"The stored content of artifact {self.uid} is missing or damaged.")


class Reference(models.Model):
    """Keeps an artifact from being collected. Higher apps say who the holder is."""

    artifact = models.ForeignKey(Artifact, models.PROTECT, related_name="references")
    holder = models.CharField(max_length=100)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["holder", "artifact"], name="reference_once")
        ]

    def __str__(self) -> str:
        return f"{self.holder} cites artifact {self.artifact_id}"
