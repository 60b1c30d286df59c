"""Masks the names of artifacts, and tells their pages which sessions to name or to leave out."""

from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver

from artifacts_app.signals import hidden_sessions_wanted, masked_label_wanted, session_titles_wanted
from core_app.access import Actor
from sessions_app.models import Session
from sessions_app.models.session import is_colleagues_demo
from sessions_app.rules.masking import mask_name


@receiver(masked_label_wanted)
def masked_label(label: str, **_: object) -> str:
    return mask_name(label)


@receiver(session_titles_wanted)
def session_titles(actor: Actor, uids: set[str], **_: object) -> dict[str, str]:
    sessions = Session.objects.visible_to(actor).filter(uid__in=uids).only("uid", "title")
    return {session.uid: str(session) for session in sessions}


@receiver(hidden_sessions_wanted)
def colleagues_demos(actor: Actor, **_: object) -> QuerySet[Session, Any]:
    return Session.objects.filter(is_colleagues_demo(actor)).values("uid")
