from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session
from sessions_app.rules.masking import mask_text
from sessions_app.storage.seen_secrets import seen_in
from tests.logs import ClaudeLog

BARE = "Rotate plum-4471-kettle"


def test_a_text_that_two_sessions_hold_counts_for_each(actor, home):
    for title in ("First", "Second"):
        log = ClaudeLog().user(title).tool("Bash", {"command": "ls"}, "Done.")
        log.tool("Bash", {"command": "DB_PASSWORD=plum-4471-kettle make"}, "Done.").write(home)
    sync_paths(actor)
    ids = list(Session.objects.values_list("pk", flat=True))
    seen_in(ids)
    assert [mask_text(BARE, seen_in([pk])) for pk in ids] == ["Rotate [masked]"] * 2


def test_a_session_that_grew_is_read_on_beside_a_new_one(actor, home):
    log = ClaudeLog().user("First").reply("Ready.")
    log.write(home)
    sync_paths(actor)
    grown = Session.objects.get().pk
    assert mask_text(BARE, seen_in([grown])) == BARE
    log.user("DB_PASSWORD=plum-4471-kettle").write(home)
    ClaudeLog().user("API_SECRET=pear-9052-ladle").write(home)
    sync_paths(actor)
    seen = seen_in(list(Session.objects.values_list("pk", flat=True)))
    assert mask_text(f"{BARE} pear-9052-ladle", seen) == "Rotate [masked] [masked]"
