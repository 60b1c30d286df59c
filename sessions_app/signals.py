from django.dispatch import Signal

# Requests or compactions were added, changed or moved to another session. Sent once per batch,
# inside its transaction, with `changes`: for each session's primary key, the earliest time
# that may be affected, or None for all of it.
usage_changed = Signal()

# Sent with `session` before a demo session's row, and with it all its spend, is removed.
session_purging = Signal()
