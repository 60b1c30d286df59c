"""A PostgreSQL and a Redis that may be crashed."""

import shutil
import signal
import socket
import subprocess
from pathlib import Path

from benchmarks.harness import wait_until


class Service:
    name: str
    variable: str
    url: str
    command: list[str]
    probe: list[str]
    user: str | None = None
    crash_signal = signal.SIGKILL

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.process: subprocess.Popen[bytes] | None = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])

    def start(self) -> None:
        with (self.scratch / f"{self.name}.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, user=self.user, stdout=log, stderr=log)
        wait_until(lambda: subprocess.run(self.probe, capture_output=True).returncode == 0, 120)

    def crash(self) -> None:
        if self.process:
            self.process.send_signal(self.crash_signal)
            self.process.wait()


class Redis(Service):
    """It saves nothing, so a restart loses every message."""

    name, variable = "Redis", "KRAMWEB_BROKER_URL"

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.probe = ["redis-cli", "-p", self.port, "ping"]


class PostgreSQL(Service):
    """Its tables lie on the small disk. Its own log does not, as it halts when that is full."""

    name, variable, user = "PostgreSQL", "KRAMWEB_DATABASE_URL", "postgres"
    crash_signal = signal.SIGQUIT  # no checkpoint: the next start is a crash recovery

    def __init__(self, scratch: Path, disk: Path) -> None:
        super().__init__(scratch)
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        data, log = disk / "postgres", scratch / "wal"
        for folder in (data, log):
            folder.mkdir()
            shutil.chown(folder, self.user)
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        initdb = [programs / "initdb", f"--pgdata={data}", f"--waldir={log}", *options]
        subprocess.run(initdb, user=self.user, check=True, stdout=subprocess.DEVNULL)
        address = ["-h", "127.0.0.1", "-p", self.port]
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        self.command = [f"{programs}/postgres", "-D", str(data), "-k", "", "-F", *address]
        self.probe = [f"{programs}/pg_isready", "-U", "postgres", *address]
