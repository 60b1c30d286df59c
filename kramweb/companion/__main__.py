"""python -m kramweb.companion HOME [FLAGS]

The flags are --swap-output, --hints, --once, --outlive and --folder=PATH.
"""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

import msgspec

from core_app.config import config
from core_app.errors import KramwebError
from kramweb.hooks.codex import ONCE
from kramweb.startup import open_store
from live_app.rules.protocol import (
    FOLDER_FLAG,
    OUTLIVE_FLAG,
    SMALLEST_ASKED,
    Notice,
    Reply,
    Standing,
)
from sessions_app.rules.exclusions import Exclusions


class Output:
    """Takes standard output for itself, so that nothing else can print into the conversation."""

    def __init__(self) -> None:
        self._file: BinaryIO = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)

    def send(self, line: Reply | Notice) -> None:
        with self._lock, suppress(BrokenPipeError):
            self._file.write(msgspec.json.encode(line) + b"\n")
            self._file.flush()


def main(home: str, *flags: str) -> None:
    # The agent's environment may name a team server or its database. This is the local store.
    for name in [name for name in os.environ if name.startswith("KRAMWEB_")]:
        del os.environ[name]
    os.environ.update(KRAMWEB_HOME=home, DJANGO_SETTINGS_MODULE="kramweb.settings")
    if OUTLIVE_FLAG in flags:
        _leave_stand_in()
    gc.set_threshold(50_000, 20, 20)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output = Output()
    output.send(Notice(_first_standing(flags)))
    open_store()
    from kramweb.connect.installations import refresh
    from live_app.connection.serving import Companion

    refresh()
    companion = Companion(output.send, frozenset(flags))
    if ONCE in flags:
        companion.answer_once(sys.stdin.buffer.read())
    else:
        companion.serve(sys.stdin.buffer)


def _leave_stand_in() -> None:
    """Go on in a child. The agent kills the parent, and the child records that it has quit."""
    if sys.platform == "win32":
        return
    if child := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
        os._exit(1 if os.waitpid(child, 0)[1] else 0)
    os.setsid()


def _first_standing(flags: tuple[str, ...]) -> Standing:
    """From the settings alone, so that an agent's first prompt need not wait for Django."""
    folders = (flag.removeprefix(FOLDER_FLAG) for flag in flags if flag.startswith(FOLDER_FLAG))
    if any(map(Exclusions(config().exclude).match, folders)):
        return Standing(is_left_alone=True)
    auto = config().auto
    has_policy = any(choices.enabled for choices in (auto, *auto.projects.values()))
    return Standing(ask_from=SMALLEST_ASKED if has_policy else None)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        pass
    except (KramwebError, OSError) as error:
        sys.exit(str(error))  # the extension shows the last line
    os._exit(0)  # a handler may still be waiting for the database
