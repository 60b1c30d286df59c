import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from core_app.shapes import Json
from kramweb.cli.common import json_option, print_json, with_actor
from kramweb.terminal import note, printable
from sessions_app.ingest.report import describe_sync

if TYPE_CHECKING:
    from core_app.access import Actor
    from core_app.jobs import Observer


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--restore", is_flag=True, help="Import deleted sessions again.")
@json_option
@with_actor
def sync(actor: "Actor", paths: tuple[Path, ...], restore: bool, as_json: bool) -> None:
    """Import the agents' folders, or these files and folders."""
    from sessions_app.ingest.offers import describe_offer, offers_as_json
    from sessions_app.ingest.sync import sync_paths

    with import_progress() as observer:
        report = sync_paths(actor, paths or None, observer, restore=restore)
    for fault in (*report["failed"], *report["warnings"]):
        note(f"{fault['path']}: {fault['reason']}")
    offers = [] if paths else offers_as_json()
    if as_json:
        print_json(report | {"other_profiles": offers})
    else:
        click.echo(describe_sync(report))
        for offer in offers:
            click.echo(printable(describe_offer(offer)))
    if report["failed"] and not report["imported"] and not report["unchanged"]:
        sys.exit(1)


@contextmanager
def import_progress() -> Iterator["Observer | None"]:
    """A progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Looking for sessions", total=None)

        def show(progress: Json) -> None:
            text = f"Importing {progress['files_done']:,} of {progress['files']:,} files"
            unit = "bytes"
            if progress.get("index_bytes"):
                text, unit = "Indexing for search", "index_bytes"
            done = progress[f"{unit}_done"]
            bar.update(task, description=text, total=progress[unit], completed=done)

        yield show
