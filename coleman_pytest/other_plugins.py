"""Finds the points in a session's order that no test may cross, because another plug-in put them there.

pytest-django, for one, sorts the tests that flush the database to the end. If they were already there, the order shows
no trace of that. So each hook that wrote to the list of items is called once more, on the reversed list: wherever its
result has the same tests before a point as the real order, it requires that.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from types import CodeType, FrameType, SimpleNamespace, new_class
from typing import Any

import pytest

from coleman_pytest.item_ordering import get_shared_parameters

# The attribute that holds an item's ID differs between releases of pytest.
_SLOT_NAMES = [name for name in ("name", "_nodeid", "_id") if hasattr(pytest.Item, name)]
_get_slots = attrgetter(*_SLOT_NAMES)


class _DeselectionError(Exception):
    """The hook selects by position, as one that splits tests among machines does. That is no constraint."""


class ObservedItems(list[pytest.Item]):
    """Notes the functions that are on the stack whenever its order is written."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.writers: set[CodeType] = set()


def _observe_method(name: str) -> Callable[..., Any]:
    def call_method(self: ObservedItems, *arguments: Any, **keywords: Any) -> Any:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            self.writers.add(frame.f_code)
            frame = frame.f_back
        return getattr(list, name)(self, *arguments, **keywords)

    return call_method


for _name in ("sort", "reverse", "insert", "append", "clear", "__setitem__", "__delitem__"):
    setattr(ObservedItems, _name, _observe_method(_name))


def observe_next_items(session: pytest.Session) -> None:
    """pytest creates the list that it passes to the hooks with `session.items = []`, so intercept that statement."""
    original_class = type(session)

    def replace_list(self: Any, items: list[pytest.Item]) -> None:
        self.__class__ = original_class
        self.items = ObservedItems(items)

    namespace = {"__slots__": (), "items": property(lambda self: vars(self)["items"], replace_list)}
    session.__class__ = new_class(original_class.__name__, (original_class,), {}, lambda body: body.update(namespace))


def find_boundaries(session: pytest.Session, collected_items: Sequence[pytest.Item]) -> list[int]:
    """Return the positions in `session.items` at which a segment starts, other than 0."""
    items = session.items
    boundaries = set(_find_backward_steps(items, collected_items))
    writers = items.writers if isinstance(items, ObservedItems) else set()
    probe = items[::-1]
    # pluggy calls them last to first.
    for hook in reversed(session.config.hook.pytest_collection_modifyitems.get_hookimpls()):
        code = getattr(inspect.unwrap(hook.function), "__code__", None)
        if code in writers and not hook.function.__module__.startswith("_pytest."):
            with suppress(_DeselectionError):
                result = _call_hook(hook, session, list(probe))
                probe = result if len(result) == len(probe) and set(result) == set(probe) else probe
    positions, highest_position = {item: position for position, item in enumerate(items)}, 0
    for position, item in enumerate(probe[:-1]):
        highest_position = max(highest_position, positions[item])
        if highest_position == position:
            boundaries.add(position + 1)
    return sorted(boundaries)


def _find_backward_steps(items: Sequence[pytest.Item], collected_items: Sequence[pytest.Item]) -> Iterator[int]:
    """Yield each position at which a test follows one that was collected later, as after `--ff`."""
    positions, previous = {item: position for position, item in enumerate(collected_items)}, -1
    for index, item in enumerate(items):
        # pytest itself groups the items that share a parameter, and `reorder_items` preserves that.
        if item in positions and not get_shared_parameters(item):
            if positions[item] < previous:
                yield index
            previous = positions[item]


def _call_hook(hook: Any, session: pytest.Session, probe: list[pytest.Item]) -> list[pytest.Item]:
    arguments = {"session": session, "config": session.config, "items": probe}
    with _restore_session(session, probe):
        result: Any = hook.function(*(arguments[name] for name in hook.argnames))
        if isinstance(result, Generator):  # a wrapper, with nothing inside it
            with suppress(StopIteration):
                next(result)
                result.send(SimpleNamespace(get_result=list, excinfo=None, exception=None) if hook.hookwrapper else [])
    return probe


@contextmanager
def _restore_session(session: pytest.Session, probe: list[pytest.Item]) -> Iterator[None]:
    """Undo what hooks commonly do besides ordering: they rename items, mark them and deselect them."""

    def refuse_deselection(items: Sequence[pytest.Item]) -> None:
        if items:
            raise _DeselectionError

    hooks: Any = session.config.hook
    items, deselect_items = session.items, hooks.pytest_deselected
    states = [(_get_slots(item), list(item.own_markers), list(item.user_properties)) for item in items]
    session.items, hooks.pytest_deselected = probe, refuse_deselection
    try:
        yield
    finally:
        session.items, hooks.pytest_deselected = items, deselect_items
        for item, (slots, markers, properties) in zip(items, states, strict=True):
            item.own_markers[:], item.user_properties[:] = markers, properties
            for name, value in zip(_SLOT_NAMES, slots, strict=True):
                setattr(item, name, value)
