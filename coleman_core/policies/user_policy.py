"""A user's policy: a plain Python class, from a file or passed directly, behind the interface of a built-in one."""

import importlib
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from coleman_core.errors import ColemanError
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.class_digest import digest_class
from coleman_core.policies.interface import Build, Outcome, Parameter, PolicyState
from coleman_core.policies.user_imports import ImportedModules
from coleman_core.store.digests import digest_bytes, digest_json


# The fields of these three tuples are documented in docs/policies.md.
class CaseKey(NamedTuple):
    name: str
    occurrence: int


class UserBuild(NamedTuple):
    number: int
    tests: list[CaseKey]  # in a seeded random order
    context: dict[str, list[float]]  # the declared columns, aligned with `tests`
    random: Random  # seeded by the run's seed and the build's number
    changes: list[str]  # the paths of the files that the build changed, sorted; empty if they are unknown


class CaseResult(NamedTuple):
    test: CaseKey
    ran: bool
    failed: bool | None  # None for a test that did not run
    seconds: float | None
    reward: float
    context: dict[str, float]


@dataclass(frozen=True)
class UserPolicy:
    name: str
    version: str  # the digest of its code, and of what that imports
    origin: str  # the file's path or the class's name, for error messages
    parameters: tuple[Parameter, ...]
    # Returns the class as it was digested, with no state from an earlier run.
    load_class: Callable[[], Any]
    # Raises if a run changed state that outlives it.
    check_unchanged: Callable[[], None] = lambda: None
    # Each run, including its `load_class`, is inside this context.
    isolate_run: Callable[[], AbstractContextManager[None]] = nullcontext
    # The digested bytes of a policy file and of the user's modules, by relative path. A class has none.
    files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)


def load_policy_file(raw_path: str) -> UserPolicy:
    path = Path(raw_path).expanduser().absolute()
    if not path.is_file():
        raise ColemanError(f"There is no policy file {raw_path}. Check the path.")
    source = path.read_bytes()
    load_class, modules = partial(_execute_policy_file, path, source), ImportedModules(path.parent)
    importlib.invalidate_caches()
    with modules.isolate():
        modules.add_imports(source)
        modules.unload_modules()
        parameters = _list_parameters(load_class())
        modules.add_imports(source)  # Again, because the file may have extended `sys.path`.
        for value in vars(sys.modules[_get_module_name(source)]).values():
            if inspect.ismodule(value) and value.__spec__:  # It may have been loaded from an explicit path.
                modules.add_spec(value.__spec__)
    contents, digested_names = modules.describe_contents(), set(modules.sources)
    version = digest_json([digest_bytes(source), contents]) if contents else digest_bytes(source)

    def check_unchanged() -> None:
        if names := sorted(modules.sources.keys() - digested_names):
            raise ColemanError(
                f"{path} imported {', '.join(names)} by a name that it computed while it ran, so its runs cannot be "
                "identified. Import it at the top of the file."
            )

    files = modules.map_paths_to_sources() | {path.name: source}
    return UserPolicy(path.name, version, str(path), parameters, load_class, check_unchanged, modules.isolate, files)


def load_policy_class(policy_class: type) -> UserPolicy:
    name = policy_class.__name__
    if not hasattr(policy_class, "score"):
        raise ColemanError(f"The policy class {name} has no method `score(self, build)`. Add one.")
    version = digest_class(policy_class)

    # Unlike a file, a class cannot be reloaded. State that outlived a run would leak outcomes into the next run.
    def check_unchanged() -> None:
        if digest_class(policy_class) != version:
            raise ColemanError(
                f"The policy class {name} changed a global variable or a class attribute while it ran. "
                "Keep its state on `self`, and draw random numbers from `build.random`."
            )

    return UserPolicy(name, version, name, _list_parameters(policy_class), lambda: policy_class, check_unchanged)


def _list_parameters(policy_class: type) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(argument.name, argument.default, "", low=-1e15, whole=type(argument.default) is int)
        for argument in inspect.signature(policy_class).parameters.values()
        if type(argument.default) in (int, float)
    )


def _get_module_name(source: bytes) -> str:
    return f"coleman_policy_{digest_bytes(source)}"


def _execute_policy_file(path: Path, source: bytes) -> Any:
    """Execute the digested bytes in a new module, so that no run can read outcomes from another run's globals."""
    module_name = _get_module_name(source)
    module = sys.modules[module_name] = ModuleType(module_name)  # Dataclasses look up their module.
    module.__file__ = str(path)
    with _convert_user_errors(str(path)):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    policy_class = getattr(module, "Policy", None)
    if not (inspect.isclass(policy_class) and hasattr(policy_class, "score")):
        raise ColemanError(f"{path} has no class `Policy` with a method `score(self, build)`. Add one.")
    return policy_class


class UserPolicyAdapter:
    """One instance of the user's class, with the `score` and `learn` of a built-in policy."""

    def __init__(
        self,
        policy: UserPolicy,
        parameter_values: Mapping[str, float],
        seed: int,
        keys_by_test: Mapping[int, CaseKey],
        context_columns: tuple[str, ...],
        changed_paths: Mapping[int, list[str]],
    ) -> None:
        self._changed_paths = changed_paths
        self._origin, self._seed, self._keys_by_test, self._columns = policy.origin, seed, keys_by_test, context_columns
        arguments = {p.name: (int if p.whole else float)(parameter_values[p.name]) for p in policy.parameters}
        policy_class = policy.load_class()
        with _convert_user_errors(self._origin):
            self._instance = policy_class(**arguments)

    def score(self, state: PolicyState, build: Build, scores: FloatArray) -> None:
        # Shuffle, so that a policy which preserves the input order leaves the choice to the random keys.
        order = build.random_keys.argsort()
        tests = [self._keys_by_test[test] for test in build.tests[order].tolist()]
        context = dict(zip(self._columns, build.context[order].T.tolist(), strict=True)) if self._columns else {}
        changes = sorted(self._changed_paths.get(build.number, ()))
        user_build = UserBuild(int(build.number), tests, context, Random(f"{self._seed}/{build.number}"), changes)
        with _convert_user_errors(self._origin):
            returned = self._instance.score(user_build)
            values = list(returned) if isinstance(returned, Iterable) else []
        is_numeric = all(issubclass(value_type, Real | np.bool) for value_type in set(map(type, values)))
        if len(values) != len(order) or not is_numeric or any(map(math.isnan, values)):
            raise ColemanError(
                f"{self._origin}: `score` must return one number for each of `build.tests`, and no NaN or None. "
                f"For the {len(order):,} tests of build {build.number} it returned {returned!r:.100}"
            )
        scores[order] = values

    def learn(self, state: PolicyState, build: Build, outcome: Outcome) -> None:
        if not hasattr(self._instance, "learn"):
            return
        order = outcome.ranks.argsort()
        arrays = (build.tests, outcome.ran, outcome.failed, outcome.seconds, outcome.rewards, build.context)
        results = [
            CaseResult(
                self._keys_by_test[test],
                ran,
                failed if ran else None,
                seconds if ran else None,
                reward,
                dict(zip(self._columns, context, strict=True)) if context else {},
            )
            for test, ran, failed, seconds, reward, context in zip(*(a[order].tolist() for a in arrays), strict=True)
        ]
        with _convert_user_errors(self._origin):
            self._instance.learn(results)


@contextmanager
def _convert_user_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ColemanError(f"{describe_user_error(error, origin)}. Fix the policy and run it again.") from error


def describe_user_error(error: BaseException, origin: str) -> str:
    """Name the last line of the file `origin` that is in the error's traceback."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == origin]
    location = f"{origin}, line {lines[-1]}" if lines else origin
    return f"{location}: {type(error).__name__}: {error}"
