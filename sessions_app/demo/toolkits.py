"""How each agent names its tools and words their results."""

from difflib import unified_diff
from typing import Any, NamedTuple


class Use(NamedTuple):
    tool: str
    arguments: Any
    output: str
    failed: bool = False


class Toolkit:
    def __init__(self, cwd: str) -> None:
        self.cwd = cwd

    def read(self, path: str, text: str) -> Use:
        raise NotImplementedError

    def run(self, command: str, output: str, *, failed: bool = False) -> Use:
        raise NotImplementedError

    def edit(self, path: str, old: str, new: str) -> Use:
        raise NotImplementedError

    def plan(self, steps: dict[str, str]) -> Use | None:
        """Takes each step's status. Not every agent keeps a list."""
        return None


class ClaudeTools(Toolkit):
    def read(self, path: str, text: str) -> Use:
        lines = (f"{number:6}\t{line}" for number, line in enumerate(text.splitlines(), 1))
        return Use("Read", {"file_path": f"{self.cwd}/{path}"}, "\n".join(lines))

    def run(self, command: str, output: str, *, failed: bool = False) -> Use:
        return Use("Bash", {"command": command}, "Exit code 1\n" * failed + output, failed)

    def edit(self, path: str, old: str, new: str) -> Use:
        arguments = {"file_path": f"{self.cwd}/{path}", "old_string": old, "new_string": new}
        return Use("Edit", arguments, f"The file {self.cwd}/{path} has been updated successfully.")

    def plan(self, steps: dict[str, str]) -> Use:
        todos = [{"content": step, "status": status} for step, status in steps.items()]
        return Use("TodoWrite", {"todos": todos}, "Todos have been modified successfully.")


class CodexTools(Toolkit):
    def read(self, path: str, text: str) -> Use:
        return self.run(f"cat {path}", text)

    def run(self, command: str, output: str, *, failed: bool = False) -> Use:
        header = f"Wall time: 0.4 seconds\nProcess exited with code {int(failed)}\nOutput:\n"
        return Use("exec_command", {"cmd": command, "workdir": self.cwd}, header + output, failed)

    def edit(self, path: str, old: str, new: str) -> Use:
        changes = list(unified_diff(old.splitlines(), new.splitlines(), n=99, lineterm=""))[3:]
        patch = ("*** Begin Patch", f"*** Update File: {path}", "@@", *changes, "*** End Patch")
        output = f"Success. Updated the following files:\nM {path}"
        return Use("apply_patch", "\n".join(patch), output)

    def plan(self, steps: dict[str, str]) -> Use:
        plan = [{"step": step, "status": status} for step, status in steps.items()]
        return Use("update_plan", {"plan": plan}, "Plan updated")


class PiTools(Toolkit):
    def read(self, path: str, text: str) -> Use:
        return Use("read", {"path": path}, text)

    def run(self, command: str, output: str, *, failed: bool = False) -> Use:
        ending = "\n\nCommand exited with code 1" * failed
        return Use("bash", {"command": command}, output + ending, failed)

    def edit(self, path: str, old: str, new: str) -> Use:
        arguments = {"path": path, "oldText": old, "newText": new}
        return Use("edit", arguments, f"Successfully replaced text in {path}.")


TOOLKITS = {"claude": ClaudeTools, "codex": CodexTools, "pi": PiTools}
