from importlib import import_module

from django.apps import AppConfig


class LedgerConfig(AppConfig):
    name = "ledger_app"

    def ready(self) -> None:
        import_module("ledger_app.receivers")
