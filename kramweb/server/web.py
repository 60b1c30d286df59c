"""What `kramweb` runs: the web server, and a worker that lives as long as it does."""

import errno
import itertools
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from core_app import access_key, limits
from core_app.errors import KramwebError
from core_app.home import ensure_home, home, server_file, write_atomically
from core_app.network import is_loopback, without_key
from core_app.privacy import users_umask
from kramweb.server.processes import supervised_worker
from kramweb.startup import open_store
from kramweb.terminal import note

if TYPE_CHECKING:
    from waitress.server import BaseWSGIServer, MultiSocketServer

PORTS_TO_TRY = 50
THREADS = 16
STARTING_SECONDS = 60
QUIET_ATTEMPTS = 10
STOP_THE_OLD_ONE = "It may still be starting; if it is from before an upgrade, stop it."


def serve_web(
    host: str, port: int, *, open_browser: bool, demo: bool, require_login: bool, with_worker: bool
) -> None:
    _configure_access(host, require_login=require_login)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if with_worker and (address := _claim_home(stack)):
            return _join_running(address, open_browser=open_browser, demo=demo)
        listener = stack.enter_context(_listen(host, port))
        if with_worker:
            stack.enter_context(supervised_worker())
        open_store()
        url = _url_of(listener)
        server = _create_server(listener)
        if demo:
            _add_demo()
        address = url if _needs_login() else f"{url}?key={access_key.key()}"
        for path, text in ((_address_file(), address), (server_file(), url)):
            write_atomically(path, text.encode())
            stack.callback(path.unlink, missing_ok=True)
        note(f"kramweb is running at {address} (Ctrl-C stops it)")
        _explain_first_login()
        if open_browser:
            _open_browser(address)
        server.run()


def _configure_access(host: str, *, require_login: bool) -> None:
    if require_login or not is_loopback(host):
        os.environ["KRAMWEB_REQUIRE_LOGIN"] = "1"
    if host in ("0.0.0.0", "::") and not os.environ.get("KRAMWEB_PUBLIC_URL"):
        # We cannot know this machine's host names. Any is safe, as every page needs a login.
        os.environ.setdefault("KRAMWEB_ALLOWED_HOSTS", "*")
    else:
        os.environ.setdefault("KRAMWEB_ALLOWED_HOSTS", _bracketed(host))


def _address_file() -> Path:
    """Holds what the running server printed: its URL, with the key unless it has logins."""
    return home() / "address"


def _claim_home(stack: ExitStack) -> str:
    """Become the data folder's one server, or return the address of the one that is."""
    deadline = time.monotonic() + STARTING_SECONDS
    for attempt in itertools.count():
        if time.monotonic() > deadline:
            break
        if attempt == QUIET_ATTEMPTS:
            note(f"Waiting for another kramweb on this data folder. {STOP_THE_OLD_ONE}")
        with suppress(Timeout):
            stack.enter_context(FileLock(ensure_home() / "server.lock", timeout=0.2))
            # Left by a server that was killed. Another account may have its port by now.
            _address_file().unlink(missing_ok=True)
            server_file().unlink(missing_ok=True)
            return ""
        with suppress(FileNotFoundError):
            return _address_file().read_text(encoding="utf-8")
    raise KramwebError(f"Another kramweb holds this data folder. {STOP_THE_OLD_ONE}")


def _join_running(address: str, *, open_browser: bool, demo: bool) -> None:
    if os.environ.get("KRAMWEB_REQUIRE_LOGIN") == "1" and urlsplit(address).query:
        raise KramwebError("kramweb is already running on this data folder, without logins.")
    if urlsplit(address).query:  # the user may have changed the key since it started
        address = f"{without_key(address)}/?key={access_key.key()}"
    if demo:
        open_store()
        _add_demo()
    note(f"kramweb is already running on this data folder at {address}")
    if open_browser:
        _open_browser(address)


def _open_browser(address: str) -> None:
    """Other accounts can read a process's arguments, so the key itself stays out of them."""
    if urlsplit(address).query:
        address = f"{without_key(address)}/?key={access_key.new_link()}"
    # A process of its own outlives a command that ends at once, and has the user's umask.
    subprocess.Popen(
        [sys.executable, "-P", "-m", "webbrowser", address],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        umask=users_umask(),
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(port, min(port + PORTS_TO_TRY, 65536)):
        try:
            listener = socket.create_server((host, candidate), family=family, backlog=1024)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise KramwebError(f"Cannot listen on {host}: {error.strerror}.") from None
        else:
            if candidate != port:
                note(f"Port {port} is taken; using {candidate}.")
            return listener
    raise KramwebError(f"Port {port} and those after it are taken.")


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{_bracketed(host)}:{port}/"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _create_server(listener: socket.socket) -> "BaseWSGIServer | MultiSocketServer":
    from django.urls import get_resolver
    from waitress.server import create_server

    from kramweb.server.threads import WarmThreads
    from kramweb.wsgi import application

    get_resolver().check()  # loads every view, so that the first page does not
    return create_server(
        application,
        sockets=[listener],
        _dispatcher=WarmThreads(THREADS),
        ident="kramweb",
        # With room for what a form or chunked encoding wraps around the largest upload.
        max_request_body_size=limits.UPLOAD_BYTES + limits.MIB,
        clear_untrusted_proxy_headers=False,  # Django's settings decide which to trust
    )


def _needs_login() -> bool:
    from django.conf import settings

    return bool(settings.REQUIRE_LOGIN)


def _explain_first_login() -> None:
    from django.contrib.auth.models import User

    if _needs_login() and not any(u.has_usable_password() for u in User.objects.all()):
        note(
            "Nobody can log in yet. `kramweb user password local` opens this machine's "
            "sessions, and `kramweb user add NAME` adds a person."
        )


def _add_demo() -> None:
    from core_app.access import Actor
    from sessions_app.demo.service import add_demo

    add_demo(Actor.local())
