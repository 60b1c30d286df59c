"""Saves and reads an artifact of 1 GiB, and prints the time and peak memory of each step."""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.harness import Kramweb, largest_megabytes

SIZE = 1 << 30
LAST_LINE = b"\nneedle\n"


def write_log(path: Path) -> None:
    block = b"".join(b"step %d of the build finished\n" % step for step in range(1_000_000))
    with path.open("wb") as file:
        while room := SIZE - len(LAST_LINE) - file.tell():
            file.write(block[:room])
        file.write(LAST_LINE)


def measure(name: str, pid: int, action: Callable[[], object]) -> None:
    start, peak = time.perf_counter(), 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(action)
        while not running.done():
            peak = max(peak, largest_megabytes(pid))
            time.sleep(0.02)
        running.result()
    print(f"| {name} | {time.perf_counter() - start:.1f} s | {peak:.0f} MB |", flush=True)


def command(tool: Kramweb, name: str, *arguments: str) -> None:
    process = tool.popen(*arguments)
    measure(name, process.pid, process.wait)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)


def send(tool: Kramweb, method: str, path: str, token: str, body: Path | None = None) -> None:
    connection = HTTPConnection("127.0.0.1", tool.port, blocksize=1 << 20)
    headers = {"Authorization": f"Bearer {token}", "Content-Length": str(SIZE if body else 0)}
    with (body or Path(os.devnull)).open("rb") as file:
        connection.request(method, path, file, headers)
    response = connection.getresponse()
    if response.status >= 400:
        raise RuntimeError(response.read().decode())
    while response.read(1 << 20):
        pass


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        Kramweb.port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        tool, log = Kramweb(Path(folder)), Path(folder, "build.log")
        write_log(log)
        tool.popen("token", "create", "benchmark").wait()
        command(tool, "`artifact save`", "artifact", "save", str(log))
        token, uid = (last_printed(tool, pattern) for pattern in (r"kw_[\w-]{40,}", r"art_\w+"))
        command(
            tool, "`artifact read`, last slice", "artifact", "read", uid, f"--offset={SIZE - 99}"
        )
        with tool.serving() as server:
            for name, method, path, body in (
                ("Upload", "POST", "/api/v1/artifacts", log),
                ("Viewer, last slice", "GET", f"/artifacts/{uid}/?offset={SIZE - 99}", None),
                ("Find the last line", "GET", f"/artifacts/{uid}/?find=needle&find_from=0", None),
                ("Download", "GET", f"/artifacts/{uid}/raw/", None),
            ):
                measure(name, server.pid, partial(send, tool, method, path, token, body))


def last_printed(tool: Kramweb, pattern: str) -> str:
    return str(re.findall(pattern, (tool.home / f"{tool.name}.log").read_text())[-1])


if __name__ == "__main__":
    main()
