"""Which files the agent read and changed, and the symbols it worked on."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from sessions_app.compaction.digest.names import input_text, is_file_name
from sessions_app.compaction.digest.steps import Step, unescape
from sessions_app.context.tools import Action, path_of

DEFINITION = re.compile(
    r"^(?:[ \t]*(?:(?:export|default|pub|pub\(crate\)|async|public|private|static|abstract) )*"
    r"(?:def|func|fun|fn|function|class|struct|enum|trait|interface|type) (?:\([^()\n]*\) )?"
    r"(?=\w+ ?(?:[(<\[{:=]|struct|interface|extends|implements))"
    r"|(?:export )?(?:const|var|let) (?=\w+ ?[=:])"
    r"|[ \t]*(?:(?:public|private|protected|static|async|override) )+(?:[\w<>\[\]]+ )?(?=\w+\())"
    r"([A-Za-z_]\w{2,})",
    re.MULTILINE,
)
_PATCH_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_PATCH_MARGIN = re.compile(r"^(?:@@ ?|[-+ ])", re.MULTILINE)
_LINE_NUMBER = re.compile(r"^ *\d+(?:→|\t|: ?)", re.MULTILINE)
_VIEWERS = {"cat", "nl", "sed", "head", "tail", "less", "bat"}
_SEARCH_TOOL = re.compile(r"grep|glob|search|find|list|^ls$", re.IGNORECASE)


class Change(StrEnum):
    READ = "Read"
    MENTIONED = "Worked with"  # an earlier summary names it, in words that are not ours
    EDITED = "Edited"
    WRITTEN = "Wrote"
    DELETED = "Removed"


@dataclass
class FileFact:
    path: str
    change: Change
    key: str = ""
    symbols: list[str] = field(default_factory=list)  # latest first

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_changed(self) -> bool:
        return self.change not in (Change.READ, Change.MENTIONED)


def find_files(steps: Iterable[Step], earlier: Iterable[FileFact] = ()) -> list[FileFact]:
    """One fact for each file, the one touched last at the end. A failed call changes nothing."""
    files: dict[str, FileFact] = {}
    for file in earlier:
        known = _take(files, file.path)
        kept = known if known and not file.is_changed else file
        files[kept.path] = kept
    last_read: dict[str, str] = {}
    for step in steps:
        for path, change, code in touches(step) if step.succeeded else ():
            known = _take(files, path)
            if change is Change.DELETED and not known and step.action is Action.RUN:
                continue  # scratch files and build products
            file = known or FileFact(path, change)
            file.path = max(file.path, path, key=len)
            files[file.path] = file
            if change is Change.READ:
                last_read[file.path] = step.output
                file.key = file.key or step.key
                continue
            if (file.change, change) != (Change.WRITTEN, Change.EDITED):
                file.change = change
            file.key = step.key
            symbols = _symbols(code, last_read.get(file.path, "")) if _is_code(path) else []
            file.symbols = list(dict.fromkeys(symbols + file.symbols))
    return list(files.values())


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] == ":/"


def same_file(one: str, other: str) -> bool:
    """A shell command names by a relative path what a tool names by an absolute one."""
    short, long = sorted((one, other), key=len)
    return short == long or (not is_absolute(short) and long.endswith("/" + short))


def _take(files: dict[str, FileFact], path: str) -> FileFact | None:
    if path not in files:
        name = posixpath.basename(path)
        matches = [known for known in files if known.endswith(name) and same_file(known, path)]
        path = min(matches, key=len, default=path)
    return files.pop(path, None)


def touches(step: Step) -> Iterator[tuple[str, Change, str]]:
    """The path, the change and the code of each file that a call is about."""
    for path, change, code in _touches(step):
        if path.strip() and "\n" not in path and len(path) < 400:
            yield posixpath.normpath(path.strip().replace("\\", "/")), change, code


def _touches(step: Step) -> Iterator[tuple[str, Change, str]]:
    arguments, path = step.call.arguments, path_of(step.call.arguments)
    if step.action is Action.READ:
        if not _SEARCH_TOOL.search(step.call.name):
            yield path, Change.READ, ""
    elif step.action is Action.EDIT and path:
        if arguments.get("command") == "view":
            yield path, Change.READ, ""
        else:
            is_whole = "content" in arguments or "file_text" in arguments
            code = input_text(step.call).replace(path, "", 1)
            yield path, Change.WRITTEN if is_whole else Change.EDITED, code
    elif step.action:
        text = input_text(step.call)
        yield from _patched(unescape(text) if step.is_script else text)
        for words in step.programs:
            yield from ((path, change, "") for path, change in _shell_touches(words))


def _patched(text: str) -> Iterator[tuple[str, Change, str]]:
    parts = _PATCH_HEADER.split(text)
    for verb, path, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        change = {"Add": Change.WRITTEN, "Update": Change.EDITED, "Delete": Change.DELETED}[verb]
        yield path, change, _PATCH_MARGIN.sub("", body)


def _shell_touches(words: list[str]) -> Iterator[tuple[str, Change]]:
    program, *rest = words[1:] if words[:2] in (["git", "mv"], ["git", "rm"]) else words
    redirect = next((i for i, word in enumerate(rest) if word in (">", ">>")), len(rest))
    paths = list(filter(_is_plain_path, rest[:redirect]))
    if program in ("sed", "perl") and any(re.match(r"-\w?i", word) for word in rest):
        yield from ((path, Change.EDITED) for path in paths)
    elif program in _VIEWERS:
        yield from ((path, Change.READ) for path in paths)
    elif program == "rm" and "--cached" not in rest:
        yield from ((path, Change.DELETED) for path in paths)
    elif program == "mv" and len(paths) == 2:
        yield from zip(paths, (Change.DELETED, Change.WRITTEN), strict=True)
    if program in ("cat", "echo", "printf"):
        for path in filter(_is_plain_path, rest[redirect + 1 : redirect + 2]):
            yield path, Change.WRITTEN if rest[redirect] == ">" else Change.EDITED


def _is_plain_path(word: str) -> bool:
    return is_file_name(word) and not re.search(r"[\s*$?{}()|]|^-", word)


def _is_code(path: str) -> bool:
    return not path.endswith((".md", ".mdx", ".rst", ".txt"))


def _symbols(code: str, source: str) -> list[str]:
    """What an edit defines, or else the definition that it lies in, where that is certain."""
    if defined := DEFINITION.findall(code):
        return defined
    anchor = next((line.strip() for line in code.split("\n") if len(line.strip()) > 20), "")
    if not anchor or source.count(anchor) != 1:
        return []
    return DEFINITION.findall(without_line_numbers(source[: source.index(anchor)]))[-1:]


def without_line_numbers(output: str) -> str:
    return _LINE_NUMBER.sub("", output)


def common_root(paths: Iterable[str]) -> str:
    """The deepest folder that holds most of the files."""
    absolute = [path for path in paths if is_absolute(path)]
    folders = Counter(path[: end.end()] for path in absolute for end in re.finditer("/", path))
    shared = [folder for folder, count in folders.items() if count >= max(len(absolute) * 0.7, 2)]
    root = max(shared, key=len, default="")
    return root if len(root) > 8 else ""
