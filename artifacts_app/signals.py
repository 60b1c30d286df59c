from django.dispatch import Signal

# Sent with `artifact` in the transaction that saves it for a user.
artifact_saved = Signal()

# Sent with `artifact` in the transaction in which the user gives it up. It can still be read.
artifact_removing = Signal()

# Sent with `actor` and `uids`. The app that knows sessions answers with their titles by uid.
session_titles_wanted = Signal()

# Sent with `actor`, who is staff. The app that knows sessions answers with a query for the uids
# of those that are no part of the team's work.
hidden_sessions_wanted = Signal()

# Sent with `label`. The app that knows what a secret is answers with the label, masked.
masked_label_wanted = Signal()

# Sent with `run` and `report` at the end of a clean-up, for higher apps to add their share.
collecting = Signal()
