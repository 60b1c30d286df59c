from celery import shared_task

from sessions_app.push import receiving


@shared_task
def import_waiting_pushes() -> None:
    receiving.import_waiting()
