"""Celery finds this module; importing a feature's tasks registers its jobs."""
