"""The ledger's arithmetic, free of Django."""
