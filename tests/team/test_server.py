"""The team set-up as real processes, on PostgreSQL and Redis."""

import shutil
import subprocess

import httpx2
import psycopg

from tests.logs import ClaudeLog
from tests.product import Product, require, wait_for

PASSWORD = "a long walk by the river"


def submit(browser, path, **fields):
    browser.get(path).raise_for_status()
    token = browser.cookies["kramweb_csrf"]
    return browser.post(path, data={"csrfmiddlewaretoken": token, **fields}).raise_for_status()


def read(browser, route, **query):
    return browser.get(f"/api/v1{route}", params=query).raise_for_status().json()


def test_a_laptop_pushes_and_its_user_searches_compacts_and_reads_the_ledger(
    home, tmp_path, new_database, broker_url
):
    database_url = new_database()
    server = Product(
        home,
        KRAMWEB_DATABASE_URL=database_url,
        KRAMWEB_BROKER_URL=broker_url,
        KRAMWEB_REQUIRE_LOGIN="1",
    )
    log = ClaudeLog().user("Mend the gazebo").shell("cat", "trellis " * 4000).turns(20)
    log.write(tmp_path)
    with (
        server.running("worker", "--beat") as first,
        server.running("worker") as second,
        server.serving("--no-worker"),
        httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False) as browser,
    ):
        assert server.popen("user", "add", "dev", "--password", PASSWORD).wait() == 0
        as_dev = Product(home, **server.environment, KRAMWEB_USER="dev")
        token = as_dev.json("token", "create", "laptop", "--push")["token"]
        laptop = Product(tmp_path, KRAMWEB_URL=server.url, KRAMWEB_TOKEN=token)
        assert laptop.json("push")["pushed"] == 1

        assert browser.get("/sessions/").url.path == "/login/"
        submit(browser, "/login/", username="dev", password=PASSWORD)
        hit, *_ = wait_for(lambda: read(browser, "/search", q="trellis")["items"])
        session = hit["session"]
        assert "trellis" in browser.get(f"/artifacts/{hit['artifact']}/raw/").text

        submit(browser, f"/sessions/{session}/compact/", strategy="digest", keep=1000)
        (compaction,) = wait_for(lambda: read(browser, f"/sessions/{session}/compactions")["items"])
        assert compaction["tokens_after"] < compaction["tokens_before"]
        assert "Mend the gazebo" in compaction["summary"]

        log.user("Now the pergola").reply("Done.").write(tmp_path)
        assert 0 < laptop.json("push")["bytes"] < 5000
        wait_for(lambda: read(browser, "/search", q="pergola")["items"])
        ledger = read(browser, "/ledger")
        assert ledger["totals"]["requests"] > 40
        assert ledger["totals"] == laptop.json("ledger")["totals"]
        assert len(ledger["projected"]) == 1
        assert server.json("doctor")["sound"]

        with psycopg.connect(database_url) as database:
            holders = database.execute("SELECT holder FROM core_job WHERE attempts > 0").fetchall()
        assert {int(holder.split()[1]) for (holder,) in holders} <= {first.pid, second.pid}
    assert not list(server.store.glob("*.sqlite3"))
    assert "Traceback" not in server.output()


def test_a_backup_of_postgresql_restores(home, tmp_path, new_database):
    require(shutil.which("pg_restore"), "no pg_restore on PATH")
    original = ClaudeLog().user("Keep it").shell("cat", "gazebo " * 4000).write(home)
    server = Product(home, KRAMWEB_DATABASE_URL=new_database())
    server.json("sync")
    empty = new_database()
    restored = Product(tmp_path, KRAMWEB_DATABASE_URL=empty)
    assert server.json("backup", restored.store)["artifacts"] == 1
    shutil.rmtree(server.store)

    dump = restored.store / "kramweb.dump"
    subprocess.run(["pg_restore", "--no-owner", "--dbname", empty, dump], check=True)
    hit, *_ = restored.json("search", "gazebo")
    export = restored.popen("export", hit["session"], "--format=original", stdout=subprocess.PIPE)
    assert export.communicate()[0] == original.read_bytes()
    assert restored.json("doctor")["sound"]
