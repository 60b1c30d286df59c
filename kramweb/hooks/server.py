"""The hooks' calls to kramweb, which together never outlast one time limit."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from kramweb.hooks.events import Event, token_file
from kramweb.hooks.state import Addition
from sessions_app.hints.rules import Note

MOST_ADDITIONS = 100


class Unreachable(Exception):
    """kramweb is down, slow or unwilling."""


class Server:
    def __init__(self, home: Path, event: Event, seconds: float) -> None:
        self.home, self.event, self.seconds_left = home, event, seconds

    @property
    def url(self) -> str:
        return os.environ.get("KRAMWEB_URL", "").strip() or self._local_url

    @property
    def _local_url(self) -> str:
        return _read(self.home / "url")

    @property
    def is_local(self) -> bool:
        """Whether it serves the store that a `kramweb` command here would open."""
        from kramweb.core.network import is_loopback

        ours, used = urlsplit(self._local_url), urlsplit(self.url)
        is_same_place = used.hostname == ours.hostname or is_loopback(used.hostname or "")
        return bool(ours.port) and used.port == ours.port and is_same_place

    def find_notes(self, tag: str, file_path: str) -> list[Note]:
        wanted = {"project": self.event.project, "exclude_session": self.event.session_id}
        query = urlencode(wanted | {"tag": tag, "file_path": file_path})
        return msgspec.convert(self._call("GET", f"/notes?{query}")["items"], list[Note])

    def mine_notes(self) -> None:
        self._call("POST", "/notes/mining", {"project": self.event.project})

    def keep_output(self, text: str, command: str) -> str:
        output = {"text": text, "command": command, "tool_call_id": self.event.tool_use_id}
        return str(self._call("POST", "/hooks/outputs", self._session | output)["artifact"])

    def book(self, additions: Sequence[Addition]) -> None:
        newest = {"additions": additions[-MOST_ADDITIONS:]}
        self._call("POST", "/hooks/additions", self._session | newest)

    @property
    def _session(self) -> dict[str, Any]:
        event = self.event
        ids = {"session_id": event.session_id, "agent_id": event.agent_id or ""}
        return ids | {"project": event.project}

    def _call(self, method: str, path: str, body: object = None) -> Any:
        if not self.url or self.seconds_left <= 0:
            raise Unreachable("no server is running, or no time is left")
        from http.client import HTTPConnection, HTTPException, HTTPSConnection
        from threading import Thread

        url = urlsplit(self.url)
        token = os.environ.get("KRAMWEB_TOKEN", "").strip() or _read(token_file(self.home))
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = None if body is None else msgspec.json.encode(body)
        answer: list[Any] = [0, "no answer in time"]

        def exchange() -> None:
            connection = (HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc)
            try:
                connection.request(method, f"{url.path.rstrip('/')}/api/v1{path}", data, headers)
                response = connection.getresponse()
                answer[:] = response.status, response.read()
            except (OSError, HTTPException, ValueError) as error:
                answer[:] = 0, repr(error)
            finally:
                connection.close()

        # A socket's time-out bounds neither a name lookup nor an answer that trickles in.
        started, thread = time.monotonic(), Thread(target=exchange, daemon=True)
        thread.start()
        thread.join(self.seconds_left)
        self.seconds_left -= time.monotonic() - started
        status, content = answer
        if status not in (200, 201, 202, 204):
            raise Unreachable(f"{method} {path}: {status} {content!r}")
        return msgspec.json.decode(content or b"null")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip() if path.exists() else ""
