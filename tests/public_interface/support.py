"""Compare the names that the product exposes with those in `pins/`. An addition passes; a removal or a rename fails.

Each line of a pin file is `GROUP: NAME NAME ...`. `COLEMAN_PIN=add pytest` appends new names, and never removes one.
"""

import os
import re
from pathlib import Path

PIN_DIRECTORY = Path(__file__).with_name("pins")


def read_pins(path):
    lines = (line.partition(": ") for line in path.read_text("utf-8").splitlines())
    return {group: set(names.split()) for group, _, names in lines}


def add_pins(path, names_by_group):
    pins = read_pins(path) if path.exists() else {}
    for group, names in names_by_group.items():
        pins[group] = {*pins.get(group, ()), *names}
    lines = (f"{group}: {' '.join(sorted(names))}\n" for group, names in sorted(pins.items()) if names)
    path.write_text("".join(lines), "utf-8")


def assert_pinned(section, names_by_group):
    path = PIN_DIRECTORY / f"{section}.txt"
    if os.environ.get("COLEMAN_PIN") == "add":
        add_pins(path, names_by_group)
    pins = read_pins(path)
    assert pins, f"{path} is empty"
    missing = {group: sorted(names.difference(names_by_group.get(group, ()))) for group, names in pins.items()}
    missing = {group: names for group, names in missing.items() if names}
    assert not missing, f"names in {path.name} were removed or renamed: {missing}"


def list_key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value. A key that is data, such as a file name, becomes `*`."""
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    paths = set()
    for key, item in value.items():
        path = prefix + (key if re.fullmatch(r"[a-z_][a-z0-9_]{0,39}", key) else "*")
        paths |= {path, *list_key_paths(item, f"{path}.")}
    return paths
