import pytest

from tests.agent import LocalClient


def items(client, path):
    response = client.get(f"/api/v1{path}")
    assert response.status_code == 200, response.text
    return response.json()["items"]


@pytest.mark.parametrize(
    ("query", "agents"),
    [
        ("", ["api", "claude"]),
        ("sort=length", ["claude", "api"]),
        ("project=shop", ["claude"]),
        ("agent=api", ["api"]),
        ("model=gpt-4o", ["api"]),
        ("compacted=false", ["claude"]),
        ("starred=true", []),
        ("from=9999-12-31", []),
        ("to=0001-01-01", []),
    ],
)
def test_the_list_filters_and_sorts(client, imported, owner, query, agents):
    assert [row["agent"] for row in items(client, f"/sessions?{query}")] == agents


def test_a_token_that_may_reads_an_imported_session(actor, imported):
    reader = LocalClient(actor, reads_imported=True).django
    base = f"/sessions/{imported.uid}"
    details = reader.get(f"/api/v1{base}").json()
    assert sum(details["context"]["parts"].values()) == details["context"]["used"]
    page = reader.get(f"/api/v1{base}/messages?limit=2&offset=1").json()
    assert (page["items"][0]["text"], page["next_offset"]) == ("Request 1.", 3)
    assert page["count"] == details["messages"]
    assert len(items(reader, f"{base}/context/messages")) == details["messages"]
    requests = items(reader, f"{base}/requests")
    assert len(requests) == details["requests"] > 0
    assert all(r["context"] == r["input"] + r["cache_read"] + r["cache_write"] for r in requests)
    assert [(p["name"], p["session_count"]) for p in items(reader, "/projects")] == [("shop", 1)]
    assert reader.post(f"/api/v1{base}/undo").status_code in (403, 404)
