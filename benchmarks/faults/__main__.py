"""Breaks kramweb while it works, and checks that nothing is lost.

    sudo python -m benchmarks.faults embedded|team [--seed 1] [--kills 50] [--only FAULT...]

It needs Linux and root: the store lies on a small tmpfs in a private mount namespace. The team
set-up starts a PostgreSQL and a Redis of its own.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

from benchmarks.faults.services import PostgreSQL, Redis, Service

DISK_SIZE = "256m"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("setup", choices=["embedded", "team"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--only", nargs="+", default=[], metavar="FAULT")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.scratch is None:
        return run_in_namespace()
    # A shell's background job ignores Ctrl-C, and so would what it starts.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    scratch, disk = options.scratch, options.scratch / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", disk], check=True)
    with ExitStack() as stack:
        services: list[Service] = []
        if options.setup == "team":
            services = [PostgreSQL(scratch, disk), Redis(scratch)]
        for service in services:
            stack.callback(service.crash)
            service.start()
            os.environ[service.variable] = service.url
        django.setup()
        from benchmarks.faults.faults import run_all
        from benchmarks.faults.lab import Lab

        lab = Lab(scratch, services, random.Random(options.seed))
        stack.callback(lab.stop)
        lab.start()
        return run_all(lab, options.kills, options.only)


def run_in_namespace() -> int:
    scratch = Path(tempfile.mkdtemp(prefix="kramweb-faults-"))
    scratch.chmod(0o755)  # for PostgreSQL's user
    environment = {
        "PATH": os.defpath,
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "TZ": "UTC",
        "PYTHONPATH": str(Path(__file__).resolve().parents[2]),
        "DJANGO_SETTINGS_MODULE": "kramweb.settings",
        "KRAMWEB_HOME": str(scratch / "disk" / "store"),
    }
    again = [sys.executable, "-m", "benchmarks.faults", *sys.argv[1:], "--scratch", str(scratch)]
    if code := subprocess.call(["unshare", "--mount", *again], env=environment, cwd=scratch):
        print(f"The processes' output is in {scratch / 'output'}.")
    else:
        shutil.rmtree(scratch)
    return code


if __name__ == "__main__":
    sys.exit(main())
