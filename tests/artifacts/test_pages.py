import pytest
from django.contrib.auth.models import User

from artifacts_app import store, viewer
from artifacts_app.models import Artifact

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
LOG = "".join(f"line {number} of the log\n" for number in range(1, 2001)).encode()


def shown(client, artifact, **place):
    return client.get(artifact.get_absolute_url(), place).context["view"]


def test_slices_hold_whole_numbered_lines_and_miss_none(client, stored, monkeypatch):
    monkeypatch.setattr(viewer, "COUNTED_BLOCK_BYTES", 5000)
    artifact, lines, offset = stored(LOG), [], 0
    while offset is not None:
        view = shown(client, artifact, offset=offset)
        lines += view.lines
        offset = view.next_offset
    assert lines == [(str(n), [f"line {n} of the log"]) for n in range(1, 2001)]
    assert shown(client, artifact, offset=view.previous_offset).end >= view.start
    assert shown(client, artifact, offset=view.last_offset).lines[-1] == lines[-1]


def test_find_marks_the_match_and_starts_again_at_the_end(client, stored):
    artifact = stored(LOG)
    view = shown(client, artifact, find="LINE 1500 ", find_from=0)
    assert ("1500", ["", "line 1500 ", "of the log"]) in view.lines
    again = shown(client, artifact, find="LINE 1500 ", find_from=view.resume_offset)
    assert again.match == view.match == LOG.index(b"line 1500 ")
    assert "No match" in client.get(artifact.get_absolute_url(), {"find": "?", "find_from": 0}).text


@pytest.mark.parametrize("content", ["<script>alert(1)</script>", "<svg onload='alert(1)'/>"])
@pytest.mark.parametrize("claimed", ["text/html", "image/svg+xml", "image/png"])
def test_markup_is_never_rendered(client, stored, content, claimed):
    artifact = stored(content.encode(), media_type=claimed, label=content, tool_name=content)
    assert content not in client.get(artifact.get_absolute_url(), {"find": content}).text
    assert content not in client.get("/artifacts/").text
    raw = client.get(f"/artifacts/{artifact.uid}/raw/")
    assert raw.getvalue() == content.encode()
    assert raw["Content-Type"] == "application/octet-stream"
    assert raw["Content-Disposition"].startswith("attachment")
    assert "sandbox" in raw["Content-Security-Policy"]


def test_an_image_is_shown_and_other_binary_content_is_dumped(client, stored):
    image, binary = stored(PNG), stored(bytes(range(256)) * 8)
    assert f'<img src="/artifacts/{image.uid}/raw/"' in client.get(image.get_absolute_url()).text
    raw = client.get(f"/artifacts/{image.uid}/raw/")
    assert (raw["Content-Type"], raw.getvalue()) == ("image/png", PNG)
    page = client.get(binary.get_absolute_url()).text
    assert "binary content" in page
    assert "41 42 43" in page


def test_damage_and_bad_addresses_are_explained(client, stored, files):
    artifact = stored(b"content")
    assert "offset" in client.get(artifact.get_absolute_url(), {"offset": "x"}).text
    assert shown(client, artifact, offset=10**30).end == 7
    assert client.get("/artifacts/nonsense/").status_code == 400
    files()[0].write_bytes(b"CONTENT")
    assert "missing or damaged" in client.get(artifact.get_absolute_url()).text
    assert client.get(f"/artifacts/{artifact.uid}/raw/").status_code == 409


def test_a_saved_artifact_is_removed(client, actor):
    artifact = store.save(actor, [b"saved"])
    assert "Remove artifact" in client.get(artifact.get_absolute_url()).text
    assert "No artifacts yet" in client.post(f"/artifacts/{artifact.uid}/remove/", follow=True).text


def test_a_clean_up_is_requested_and_shows_in_the_history(client, stored, run_jobs):
    stored(b"old", days_old=8)
    page = client.post("/artifacts/collections/", {"dry_run": 1}, follow=True)
    assert "Waiting for the worker" in page.text
    run_jobs()
    assert "Would remove 1 artifact" in client.get("/artifacts/").text
    client.post("/artifacts/collections/")
    run_jobs()
    assert not Artifact.objects.exists()


def test_another_person_sees_nothing_and_starts_no_clean_up(client, stored, settings):
    artifact = stored(b"private")
    settings.REQUIRE_LOGIN = True
    client.force_login(User.objects.create(username="other"))
    assert artifact.uid not in client.get("/artifacts/").text
    assert client.get(f"/artifacts/{artifact.uid}/raw/").status_code == 404
    assert client.post("/artifacts/collections/").status_code == 403


def test_query_counts(client, stored, django_assert_max_num_queries):
    artifacts = [stored(b"%d" % number, session_uid=str(number)) for number in range(12)]
    with django_assert_max_num_queries(8):
        client.get("/artifacts/")
    with django_assert_max_num_queries(5):
        client.get(artifacts[0].get_absolute_url())
