"""Reads an extension's requests and hands each to its handler, none waiting for another."""

import logging
import operator
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from django.db import connection

from core_app import database
from core_app.access import Actor
from core_app.errors import KramwebError
from live_app.connection import answering, hooked, policy_running, reports, tool_calls, watching
from live_app.connection.links import Link
from live_app.rules import protocol
from live_app.rules.protocol import Notice, Reply, Request, Tagged
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.status.states import Reported

logger = logging.getLogger(__name__)

HANDLERS: dict[type[Tagged], Callable[[Link, Any], Tagged]] = {
    protocol.Report: reports.note,
    protocol.Close: reports.close,
    protocol.Compact: answering.answer,
    protocol.Due: policy_running.before_request,
    protocol.CallTool: reports.read_back,
    protocol.ToolFinished: tool_calls.after_tool,
    protocol.Prompted: tool_calls.before_prompt,
    protocol.HookedState: hooked.note_state,
    protocol.GiveBack: hooked.give_back,
}
THREADS = 8
WATCH_SECONDS = 1
CLOSING_SECONDS = 5

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_REQUEST_ID = re.compile(rb'\{"id": ?(\d{1,18}),')  # found even where the rest is no JSON
_events: msgspec.json.Decoder[Tagged] = msgspec.json.Decoder(reduce(operator.or_, HANDLERS))


class Companion:
    def __init__(self, send: Callable[[Reply | Notice], None], flags: frozenset[str]) -> None:
        self.send, self.flags = send, flags
        with database.failures_explained():
            self.actor = Actor.local()
        self.links: dict[str, Link] = {}
        self.pool = ThreadPoolExecutor(THREADS)
        self.closing: list[Future[None]] = []
        self.has_news = threading.Event()
        self.installed = _installed()

    def serve(self, lines: Iterable[bytes]) -> None:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            for line in lines:
                self._take(line)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it may come right after the input's end
            closing = threading.Thread(target=self._close_all, daemon=True)
            closing.start()
            closing.join(CLOSING_SECONDS)

    def answer_once(self, line: bytes) -> None:
        """For a hook, whose session goes on after the companion has ended."""
        if read := self._read(line):
            request, event = read
            self._answer(request.id, Link(request.session, self.actor, self.flags), event)

    def _read(self, line: bytes) -> tuple[Request, Tagged] | None:
        """Refuses a request that does not fit the protocol, so that its sender need not wait."""
        try:
            request = msgspec.json.decode(line, type=Request)
            if request.session.agent not in FORMATS:
                raise msgspec.ValidationError("its agent is unknown")
            return request, _events.decode(request.event)
        except _UNREADABLE as error:
            if numbered := _REQUEST_ID.match(line):
                refusal = f"The extension is not this kramweb's ({error}); connect the agent again."
                self.send(Reply(int(numbered[1]), error=refusal))
            else:
                logger.warning("A line was no request: %s", error)
            return None

    def _take(self, line: bytes) -> None:
        if not (read := self._read(line)):
            return
        request, event = read
        named = request.session
        link = self.links.get(named.id) or Link(named, self.actor, self.flags)
        link.named, self.links[named.id] = named, link
        if isinstance(event, protocol.Close):
            del self.links[named.id]
            self.closing.append(self.pool.submit(self._answer, request.id, link, event))
        elif isinstance(event, protocol.Report):
            self._answer(request.id, link, event)
            self.has_news.set()
        else:
            self.pool.submit(self._answer, request.id, link, event)

    def _answer(self, request_id: int, link: Link, event: Tagged) -> None:
        try:
            reply = Reply(request_id, HANDLERS[type(event)](link, event))
        except Exception as error:
            reply = Reply(request_id, error=_explained(error))
        self.send(reply)

    def _watch(self) -> None:
        # After an upgrade, modules that load late would not fit. The extension starts a new one.
        while _installed() == self.installed:
            self.has_news.wait(WATCH_SECONDS)
            self.has_news.clear()
            for link in list(self.links.values()):
                try:
                    for notice in watching.look_after(link):
                        self.send(Notice(notice, link.named.id))
                except Exception as error:
                    logger.warning("%s", _explained(error))
        os.kill(os.getpid(), signal.SIGTERM)

    def _close_all(self) -> None:
        for link in list(self.links.values()):
            if link.status is not Reported.CLOSED:
                try:
                    reports.close(link, protocol.Close())
                except Exception as error:
                    logger.warning("%s", _explained(error))
        wait(self.closing)  # an agent that quits does not wait for a slow answer


def _installed() -> tuple[int, int] | None:
    try:
        status = Path(__file__).stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def _explained(error: Exception) -> str:
    if database.is_failure(error):
        connection.close()
        return database.describe_failure(error)
    if isinstance(error, KramwebError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}."
    logger.error("A request failed", exc_info=error)
    return f"It failed unexpectedly: {error!r}."
