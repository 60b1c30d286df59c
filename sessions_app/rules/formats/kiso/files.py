"""Where kiso keeps its sessions, and the files that it keeps beside one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from sessions_app.rules.formats.base import BadRecord, Notes
from sessions_app.rules.formats.reading import fields_of, text_of
from sessions_app.rules.formats.records import ANY_JSON, count, decode, read_side_file
from sessions_app.rules.transcript import TokenUsage

_COUNTS = ("input", "cacheRead", "cacheWrite", "output")
_ENDING = re.compile(r"\.jsonl.*|\.json$", re.IGNORECASE | re.DOTALL)


def folders(home: Path, environ: Mapping[str, str]) -> list[Path]:
    root = Path(environ.get("KISO_HOME") or home / ".kiso")
    return [root / "projects", root / "sessions"]


def session_name(path: PurePath) -> str:
    return _ENDING.sub("", path.name)


def notes(path: Path) -> Notes:
    name = session_name(path)
    profile = fields_of(read_side_file(path.parent / f"{name}.meta.json").get("profile"))
    return {
        "model": text_of(profile.get("modelId")),
        "cwd": text_of(profile.get("workspace")),
        "api": text_of(fields_of(profile.get("provider")).get("apiId")),
        "summaries": _summary_counts(path.parent / "traces" / f"{name}.jsonl"),
    }


def _summary_counts(trace: Path) -> str:
    """A line with the `_COUNTS` of each summary call."""
    rows = []
    with suppress(OSError), trace.open("rb") as file:
        for line in file:
            with suppress(BadRecord):
                entry = fields_of(decode(line, ANY_JSON)) if b'"summary"' in line else {}
                if entry.get("kind") == "summary" and (counts := fields_of(entry.get("canonical"))):
                    rows.append(" ".join(str(count(counts.get(name))) for name in _COUNTS))
    return "\n".join(rows)


def summary_usages(notes: Notes) -> list[TokenUsage]:
    rows = [list(map(count, line.split())) for line in notes.get("summaries", "").splitlines()]
    whole = (row for row in rows if len(row) == len(_COUNTS))
    return [
        TokenUsage(fresh, read, written, output=output) for fresh, read, written, output in whole
    ]
