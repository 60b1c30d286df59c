from celery import shared_task
from celery.signals import worker_ready

from artifacts_app.collection import LOCK, collect


@shared_task
def collect_garbage(trigger: str = "schedule") -> None:
    collect.enqueue(None, LOCK, trigger=trigger)


@worker_ready.connect
def collect_at_start(**_: object) -> None:
    collect_garbage.delay("start")
