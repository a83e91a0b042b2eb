"""Strategies that mutate valid inputs with the errors that real files have."""

import json
import os
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st

from coleman_core.errors import ColemanError

# COLEMAN_FUZZ=20 runs each fuzzer twenty times as long, on new random inputs.
EXAMPLE_MULTIPLIER = int(os.environ.get("COLEMAN_FUZZ") or 0)

EDGE_CASE_TEXTS = [
    *("", " ", "\0", "\n", "\r", "\t", '"', "'", "\\", ",", ";", "|", ".", "..", "/", "*", "[", "{", "%", "#", "~x"),
    *(
        "\ufeff",
        "\u2028",
        "\xa0",
        "é",
        "İ",
        "²",
        "٣",
        "\U0001d7d9",
        "😀",
        "a" * 300,
        "null",
        "NaN",
        "inf",
        "true",
        "^.*$",
    ),
    *("0", "-0", "-1", "1.5", "1,5", "1,234", "1e400", "1e-400", "4294967296", str(2**63), "9" * 400, "9" * 5000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2024-02-30", "1969-12-31T00:00:00Z", "http://[x"),
]
texts = (
    st.sampled_from(EDGE_CASE_TEXTS)
    | st.text(max_size=6)
    | st.lists(st.sampled_from(EDGE_CASE_TEXTS), max_size=3).map("".join)
)
scalars = st.one_of(texts, st.booleans(), st.floats(), st.integers(), st.sampled_from([0, -1, 2**63, 10**400]))
toml_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2)
)
json_values = toml_values | st.none() | st.just("\ud800")


def limit_examples(examples):
    return settings(max_examples=examples * max(EXAMPLE_MULTIPLIER, 1), derandomize=not EXAMPLE_MULTIPLIER)


def allow_coleman_error():
    """A parser may return a result or raise `ColemanError`, and nothing else."""
    return suppress(ColemanError)


@st.composite
def corrupt_bytes(draw, data):
    """Delete, duplicate or insert a few byte ranges."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 0, 1, 2, 8, 40, len(data)]))
        replacement = draw(texts.map(str.encode) | st.binary(max_size=3) | st.just(data[start:end] * 2))
        data = data[:start] + replacement + data[end:]
    return data


def replace_one_byte(data):
    """Keep the length, so that the offsets in a binary format stay in range."""
    entries = st.sampled_from(range(len(data)))
    return st.builds(
        lambda offset, byte: data[:offset] + byte + data[offset + 1 :], entries, st.binary(min_size=1, max_size=1)
    )


@st.composite
def mutate_tree(draw, tree, values=json_values):
    """Copy nested dicts and lists, with one or two entries replaced, removed or renamed."""
    tree = json.loads(json.dumps(tree))
    for _ in range(draw(st.integers(1, 2))):
        if entries := list(_iter_entries(tree)):
            container, key = entries[draw(st.integers(0, len(entries) - 1))]
            mutation = draw(st.sampled_from(["text", "text", "value", "remove", "rename"]))
            if mutation in ("text", "value"):
                container[key] = draw(texts if mutation == "text" else values)
            elif mutation == "rename" and isinstance(container, dict):
                container[draw(texts)] = container.pop(key)
            else:
                del container[key]
    return tree


def _iter_entries(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _iter_entries(node[key])
