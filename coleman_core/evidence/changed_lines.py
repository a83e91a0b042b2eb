"""The lines of the buggy revision that the fix changes."""

from difflib import SequenceMatcher

from coleman_core.evidence.checkout import read_subject_files
from coleman_core.evidence.plans import CellContext
from coleman_core.evidence.recipe import ROLES
from coleman_core.store.workspace import Workspace

_SOURCE_SUFFIXES = (".py", ".pyx", ".java", ".c", ".h")

# Line numbers by the file's path from the subject's root. A file that the fix adds has none.
type ChangedLines = dict[str, list[int]]


def compute_changed_lines(workspace: Workspace, context: CellContext) -> ChangedLines:
    """Other files than source code, such as a change log, count only if no source file changes."""
    buggy, fixed = (read_subject_files(workspace, context.recipe, context.inputs, role) for role in ROLES)
    paths = sorted(path for path in buggy.keys() | fixed.keys() if buggy.get(path) != fixed.get(path))
    paths = [path for path in paths if path.endswith(_SOURCE_SUFFIXES)] or paths
    return {path: list_changed_lines(buggy.get(path, b""), fixed.get(path, b"")) for path in paths}


def list_changed_lines(buggy: bytes, fixed: bytes) -> list[int]:
    """An insertion counts as a change of the lines before and after it."""
    buggy_lines, numbers = buggy.splitlines(), set[int]()
    for operation, start, end, _, _ in SequenceMatcher(None, buggy_lines, fixed.splitlines()).get_opcodes():
        if operation != "equal":
            numbers.update((start, start + 1) if operation == "insert" else range(start + 1, end + 1))
    return sorted(number for number in numbers if 1 <= number <= len(buggy_lines))
