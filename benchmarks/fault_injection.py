"""Single-token faults for Python source, drawn from every function of a package."""

import ast
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_OPERATORS: dict[type[ast.AST], type[ast.AST]] = {
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt},
    **{ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In},
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.And: ast.Or, ast.Or: ast.And},
}


class Fault(NamedTuple):
    path: Path
    line: int
    source: bytes  # the whole file, with the fault


def draw_faults(package_directory: Path, seed: int) -> Iterator[Fault]:
    """Yield at most one fault per function, in a seeded random order."""
    generator = random.Random(seed)
    functions = [
        (path, node)
        for path in sorted(package_directory.rglob("*.py"))
        if "tests" not in path.relative_to(package_directory).parts
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
    ]
    generator.shuffle(functions)
    for path, function in functions:
        nodes = [node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.expr)]
        if mutations := [(node, text) for node in nodes if node.lineno == node.end_lineno and (text := _mutate(node))]:
            node, text = generator.choice(mutations)
            lines = path.read_bytes().split(b"\n")
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = line[: node.col_offset] + f"({text})".encode() + line[node.end_col_offset :]
            yield Fault(path, node.lineno, b"\n".join(lines))


def _mutate(node: ast.expr) -> str | None:
    match node:
        case ast.Compare(left, [operator], comparators) if type(operator) in _OPERATORS:
            return ast.unparse(ast.Compare(left, [_OPERATORS[type(operator)]()], comparators))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return ast.unparse(ast.BinOp(left, _OPERATORS[type(operator)](), right))
        case ast.BoolOp(operator, values):
            return ast.unparse(ast.BoolOp(_OPERATORS[type(operator)](), values))
        case ast.Constant(bool(value)):
            return str(not value)
        case ast.Constant(int(value)):
            return str(value + 1)
    return None
