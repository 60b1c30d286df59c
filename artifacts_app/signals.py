from django.dispatch import Signal

# Sent with `artifact` once a user has saved it, outside any transaction.
artifact_saved = Signal()

# Sent with `artifact` before one that a user saved is given up, while it can still be read.
artifact_removing = Signal()
