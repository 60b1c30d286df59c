import json
import os
import re

import hypothesis
import pytest
import schemathesis
from django.contrib.staticfiles import finders
from django.db import transaction

from core_app.models import Token
from tests.conftest import CHECKOUT

COMMITTED = CHECKOUT / "docs" / "openapi.json"
EXAMPLES = int(os.environ.get("KRAMWEB_TEST_API_EXAMPLES", 3))


def test_the_spec_is_the_committed_one(client):
    served = client.get("/api/v1/openapi.json").json()
    if os.environ.get("UPDATE_OPENAPI"):
        COMMITTED.write_text(json.dumps(served, indent=1) + "\n", encoding="utf-8")
    committed = json.loads(COMMITTED.read_text(encoding="utf-8"))
    assert served == committed, "If meant, run this test with UPDATE_OPENAPI=1"


def test_generated_requests_cause_no_server_error(client, owner):
    Token.objects.update(pushes=True, reads_imported=True)  # or many routes would only refuse
    schema = schemathesis.openapi.from_dict(client.get("/api/v1/openapi.json").json())
    for result in schema.get_all_operations():

        @hypothesis.settings(max_examples=EXAMPLES, phases=[hypothesis.Phase.generate])
        @hypothesis.given(result.ok().as_strategy())
        def check(case):
            # Made-up ids would never get past the look-up.
            known = {name: owner.ids[name] for name in case.path_parameters or {}}
            for path_parameters in (case.path_parameters, known):
                case.path_parameters = path_parameters
                sent = case.as_transport_kwargs(base_url="http://testserver")
                body = json.dumps(sent["json"]) if "json" in sent else sent.get("data") or b""
                with transaction.atomic():
                    response = owner.django.generic(
                        case.method,
                        sent["url"],
                        body,
                        "application/json",
                        query_params={
                            k: v for k, v in (sent["params"] or {}).items() if v is not None
                        },
                    )
                    transaction.set_rollback(True)
                assert response.status_code < 500, response.text
                # A token is rightly refused another person's figures.
                refusals = (401,) if (sent["params"] or {}).get("person") else (401, 403)
                assert response.status_code not in refusals, response.text

        check()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("GET", "/nowhere", "", 404, "not_found"),
        ("DELETE", "/sessions", "", 405, "method_not_allowed"),
        ("GET", "/sessions/a%00", "", 400, "invalid"),
        ("GET", "/sessions?project=%00", "", 400, "invalid"),
        ("GET", f"/sessions?offset={10**30}", "", 422, "invalid"),
        ("PUT", f"/store/messages/{10**30}", '{"content": ""}', 422, "invalid"),
        ("POST", "/store/sessions/s/messages", "{", 400, "invalid"),
        ("POST", "/store/sessions/s/messages", "[1]", 422, "invalid"),
        pytest.param("PATCH", "/store/sessions/s", "[" * 9000, 400, "invalid", id="deep"),
        pytest.param("PATCH", "/store/sessions/s", " " * 20_000, 413, "too_large", id="large"),
        ("PATCH", "/store/sessions/s", '{"title": "\\u0000"}', 422, "invalid"),
    ],
)
def test_every_error_has_one_shape(bot, settings, method, path, body, status, code):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10_000
    response = bot.django.generic(method, f"/api/v1{path}", body, "application/json")
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (status, code)
    assert error["message"].endswith(".")


def test_the_docs_page_loads_nothing_from_elsewhere(client, actor):
    page = client.get("/api/v1/docs").text
    files = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert "/static/ninja/swagger-ui-bundle.js" in files
    assert all(finders.find(file.removeprefix("/static/")) for file in files)
    assert '"url": "/api/v1/openapi.json"' in page
