from django.conf import settings
from django.db import models
from django.utils import timezone

from kramweb.core.access import OwnedQuerySet


class Artifact(models.Model):
    """What is known about a payload. Artifacts with equal content share one stored file."""

    uid = models.CharField(max_length=20)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    client = models.CharField(max_length=100, blank=True)
    session_uid = models.CharField(max_length=16, blank=True, db_index=True)
    tool_call_id = models.CharField(max_length=200, blank=True)
    tool_name = models.CharField(max_length=200, blank=True)
    media_type = models.CharField(max_length=100, default="text/plain")
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField(max_length=64, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = OwnedQuerySet["Artifact"].as_manager()

    class Meta:
        # An imported workspace brings its own ids, which two people may both import.
        constraints = [models.UniqueConstraint(fields=["uid", "owner"], name="artifact_uid")]

    def __str__(self) -> str:
        return self.uid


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
