"""Digests of a project's Python files, and of each function in them."""

import ast
import hashlib
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple


class SourceFunction(NamedTuple):
    """A function or method, with its decorators and everything nested in it."""

    name: str
    digest: str
    lines: range  # from 1


class SourceTree:
    """Reads each file once, and parses it only on demand. A path is relative to `root`, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._read_file = cache(self._read_uncached_file)
        self.digest_file = cache(self._digest_file)
        self.list_functions = cache(self._list_functions)

    def _read_uncached_file(self, path: str) -> bytes | None:
        file = self._root / path
        if file.suffix != ".py" or not file.is_file():
            return None
        return file.read_bytes().replace(b"\r\n", b"\n")

    def _digest_file(self, path: str) -> str | None:
        source = self._read_file(path)
        return None if source is None else _digest_source(source)

    def _list_functions(self, path: str) -> list[SourceFunction]:
        """A file that this Python cannot parse has none, so only its own digest shows a change."""
        source = self._read_file(path) or b""
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(source)
        except SyntaxError, ValueError, RecursionError:
            return []
        lines = source.split(b"\n")
        return [
            SourceFunction(
                name, _digest_source(b"\n".join([name.encode(), *lines[span.start - 1 : span.stop - 1]])), span
            )
            for name, span in _find_functions(module, "")
        ]


def _find_functions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, range]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = min(part.lineno for part in (node, *node.decorator_list))
            yield prefix + node.name, range(first_line, (node.end_lineno or node.lineno) + 1)
        elif not isinstance(node, ast.expr):
            yield from _find_functions(node, f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix)


def _digest_source(source: bytes) -> str:
    return hashlib.blake2b(source, digest_size=8).hexdigest()
