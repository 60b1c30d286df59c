"""Install the CLIs, then run their tests with no network but loopback, where Linux allows it.

Arguments go to pytest. `--every-session` also resumes the corpus.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest

from tests.agent_cli.clis import install

ISOLATE = ["unshare", "--map-root-user", "--net"]
INSIDE = "KRAMWEB_TEST_ISOLATED"
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def can_isolate():
    return shutil.which("unshare") and subprocess.run([*ISOLATE, "true"]).returncode == 0


def raise_loopback():
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


if INSIDE in os.environ:
    raise_loopback()
else:
    install()
    if can_isolate():
        command = [*ISOLATE, sys.executable, "-m", "tests.agent_cli", *sys.argv[1:]]
        sys.exit(subprocess.run(command, env=os.environ | {INSIDE: "1"}).returncode)
    print("No network namespace here: the CLIs run with the network in reach.", file=sys.stderr)
sys.exit(pytest.main(["-m", "agent_cli", "tests/agent_cli", *sys.argv[1:]]))
