"""How long the first findings and report over 2,000 sessions take, and deleting 1,000 subagents.

python -m benchmarks.large_answers [HOME]

With a HOME, the findings and the report are those of its `.claude` logs and the subagents.
It is only read.
"""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.harness import Kramweb, seconds_of, wait_until
from tests.logs import ClaudeLog, CodexLog
from tests.sessions.ingest.families import codex_subagent

SESSIONS = 1000
SUBAGENTS = 1000
TITLE = "Share out the work"
MOST_SECONDS = 2


def write_sessions(home: Path) -> None:
    """Each reads a file twice and is picked up after a break, so each has findings."""
    for number in range(SESSIONS):
        log = ClaudeLog(cwd=f"/work/project{number % 20}").user(f"Task {number}")
        for _ in range(2):
            log.tool("Read", {"file_path": "cart.py"}, f"total = {number}\n" * 900)
        log.wait(hours=2).turns(4).write(home)


def write_family(home: Path) -> None:
    parent = CodexLog().user(TITLE).reply("Starting.")
    parent.write(home)
    for _ in range(SUBAGENTS):
        codex_subagent(parent).turns(4).write(home)


def ask(kramweb: Kramweb, query: str) -> object:
    with closing(sqlite3.connect(kramweb.store / "kramweb.sqlite3")) as database:
        return database.execute(query).fetchone()[0]


def report(name: str, seconds: float, cpu_seconds: float) -> None:
    verdict = "" if seconds <= MOST_SECONDS else f", over the limit of {MOST_SECONDS} s"
    print(f"{name}: {seconds:.2f} s ({cpu_seconds:.2f} CPU s){verdict}")


def time_command(kramweb: Kramweb, name: str, *arguments: str) -> None:
    before = sum(psutil.Process().cpu_times()[2:4])
    codes: list[int] = []
    seconds = seconds_of(lambda: codes.append(kramweb.popen(*arguments).wait()))
    assert codes == [0], "the command failed"
    report(name, seconds, sum(psutil.Process().cpu_times()[2:4]) - before)


def compile_patterns(kramweb: Kramweb) -> None:
    """As a server does when it first starts. It is once for a machine, whatever the store holds."""
    code = "from sessions_app.rules.masking.keys import compile_patterns; compile_patterns()"
    command = [sys.executable, "-c", code]
    environment = {"HOME": str(kramweb.home)}
    seconds = seconds_of(lambda: subprocess.run(command, env=environment, check=True))
    print(f"Compiling the patterns for masking, once: {seconds:.1f} s")


def time_server(kramweb: Kramweb) -> None:
    uid = ask(kramweb, f"SELECT uid FROM sessions_app_session WHERE title = '{TITLE}'")

    def find() -> None:
        assert not kramweb.json("/api/v1/ledger/findings")["sessions_waiting"], "it is not whole"

    def delete() -> None:
        token = next(cookie.value for cookie in kramweb.cookies if cookie.name == "kramweb_csrf")
        headers = {"X-CSRFToken": token or "", "HX-Request": "true"}
        kramweb.get(f"/sessions/{uid}/delete/", b"", **headers)

    with kramweb.serving() as server:
        process = psutil.Process(server.pid)
        for name, action in (("First findings from the API", find), ("Delete", delete)):
            before = sum(process.cpu_times()[:2])
            report(name, seconds_of(action), sum(process.cpu_times()[:2]) - before)
        left = "SELECT count(*) FROM sessions_app_session WHERE deleted_at AND NOT is_erased"
        seconds = seconds_of(lambda: wait_until(lambda: not ask(kramweb, left)))
        print(f"Then erased by the worker in {seconds:.1f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        if len(sys.argv) > 1:
            (home / ".claude").symlink_to(Path(sys.argv[1]).resolve() / ".claude")
        else:
            write_sessions(home)
        write_family(home)
        kramweb = Kramweb(home)
        kramweb.cold_import()
        print(f"{ask(kramweb, 'SELECT count(*) FROM sessions_app_session'):,} sessions")
        unreviewed = shutil.copytree(kramweb.store, home / "unreviewed")
        time_command(kramweb, "First `ledger findings`", "ledger", "findings")
        compile_patterns(kramweb)
        time_command(kramweb, "First `report` of all time", "report", "--from", "2000-01-01")
        kramweb.forget()
        shutil.move(unreviewed, kramweb.store)
        time_server(kramweb)


if __name__ == "__main__":
    main()
