"""How long the installed per-tool hook takes, from the start of its shell to its exit.

python -m benchmarks.hooks
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import psutil

from benchmarks.harness import Kramweb

RUNS = 21
PROJECT = "/work/shop"

Event = dict[str, object]


def bash(stdout: str) -> Event:
    call = {"tool_name": "Bash", "tool_input": {"command": "make all"}}
    return call | {"hook_event_name": "PostToolUse", "tool_response": {"stdout": stdout}}


FAILURE = bash("") | {"hook_event_name": "PostToolUseFailure"}
# What goes first in the session, the event that is timed, and whether the hook answers it.
CASES = {
    "Nothing to say": (bash("ok"), bash("ok"), False),
    "A hint is given and booked": (FAILURE, FAILURE, True),
    "25,000 characters are swapped and booked": (bash("ok"), bash("word " * 5000), True),
}


def installed_command(kramweb: Kramweb, *options: str) -> str:
    kramweb.popen("hooks", "install", "--yes", *options).wait()
    settings = json.loads((kramweb.home / ".claude" / "settings.json").read_bytes())
    return str(settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"])


def children_cpu() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def timings(
    command: str, first: Event, timed: Event, speaks: bool
) -> Iterator[tuple[float, float]]:
    environment = {"PATH": os.defpath, "KRAMWEB_HOOK_TIMEOUT": "30"}
    for _ in range(RUNS):
        session = {"session_id": str(uuid4()), "cwd": PROJECT}
        for event in (first, timed):
            given = json.dumps(session | event).encode()
            wall, cpu = time.perf_counter(), children_cpu()
            output = subprocess.check_output(command, shell=True, input=given, env=environment)
        assert bool(output) == speaks
        yield time.perf_counter() - wall, children_cpu() - cpu


def report(label: str, command: str, case: tuple[Event, Event, bool]) -> None:
    wall, cpu = zip(*timings(command, *case), strict=True)
    print(f"| {label} | {statistics.mean(cpu) * 1000:.0f} | {statistics.median(wall) * 1000:.0f} |")


def main() -> None:
    print("| Tool call | CPU, ms | Wall, ms |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        kramweb = Kramweb(Path(folder))
        report("No options", installed_command(kramweb), CASES["Nothing to say"])
        command = installed_command(kramweb, "--hints", "--swap-output")
        report("kramweb is down", command, (FAILURE, FAILURE, False))
        with kramweb.serving():
            token = (kramweb.store / "hooks" / "token").read_text()
            note = {"project": PROJECT, "kind": "error", "command": "make all", "text": "Wait."}
            kramweb.get("/api/v1/notes", json.dumps(note).encode(), Authorization=f"Bearer {token}")
            for label, case in CASES.items():
                report(label, command, case)


if __name__ == "__main__":
    main()
