"""`coleman faults compare`: runs the users' techniques, scores every order, and publishes the report."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from coleman_core import __version__, progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.changed_lines import ChangedLines, compute_changed_lines
from coleman_core.evidence.plans import CellContext
from coleman_core.fault_comparison.inputs import iter_suites, list_cell_inputs
from coleman_core.fault_comparison.options import FaultComparisonOptions
from coleman_core.fault_comparison.repository import (
    CHANGES_FILE,
    MANIFEST_FILE,
    ORDERS_FILE,
    CellInput,
    FaultComparison,
    FaultComparisonKey,
    FaultComparisonManifest,
    StoredChanges,
    StoredOrders,
    UserTechniqueInput,
    compute_fault_generator_digest,
    get_fault_comparison_directory,
    open_fault_comparison,
)
from coleman_core.fault_comparison.selection import select_scores
from coleman_core.fault_comparison.suites import Suite
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.fault_comparison.user_techniques import OrderFile, PythonTechnique, load_user_technique
from coleman_core.sources.archives import expand_user_path, is_file
from coleman_core.sources.cache import Pin, cache_bytes, cache_file
from coleman_core.store.artifacts import publish_artifact
from coleman_core.store.digests import digest_bytes, digest_file
from coleman_core.store.documents import encode_document
from coleman_core.store.file_records import compute_file_records
from coleman_core.store.workspace import Workspace

type UserTechniques = dict[str, PythonTechnique | OrderFile]


class _ChangesCache:
    """Computes each cell's changes once, and remembers them for the report's inputs."""

    def __init__(self) -> None:
        self.changes: dict[str, ChangedLines] = {}

    def get_changes(self, suite: Suite) -> ChangedLines | None:
        if suite.cell not in self.changes and isinstance(suite.context, CellContext):
            self.changes[suite.cell] = compute_changed_lines(suite.workspace, suite.context)
        return self.changes.get(suite.cell)


def compare_techniques(
    workspace: Workspace, trials: Sequence[str], options: FaultComparisonOptions | None = None
) -> FaultComparison:
    """Return the stored comparison if it exists. A user's technique runs every time, since its orders identify it."""
    options, changes = options or FaultComparisonOptions(), _ChangesCache()
    names, user_techniques = _resolve_techniques(options.techniques)
    digests = {name: digest_file(technique.path) for name, technique in user_techniques.items()}
    inputs = list_cell_inputs(workspace, trials)
    for trial in sorted(set(trials) - {each.trial for each in inputs if each.dataset}):
        raise ColemanError(
            f"Trial {trial} has no complete dataset. `coleman faults show {trial}` gives its status. "
            "Complete the trial, or omit it."
        )
    orders = _collect_user_orders(workspace, inputs, user_techniques, changes.get_changes)
    key = FaultComparisonKey(
        generator=compute_fault_generator_digest(),
        techniques=names,
        user_techniques=tuple(
            _build_technique_input(technique, digests[name]) for name, technique in user_techniques.items()
        ),
        orders=digest_bytes(encode_document(orders)),
        metric=options.metric,
        level=options.level,
        inputs=inputs,
    )
    directory = get_fault_comparison_directory(workspace, key.identity)

    def write_files(staging_directory: Path) -> FaultComparisonManifest:
        manifest = _write_report(workspace, key, orders, changes, staging_directory)
        for name, technique in user_techniques.items():
            cache_file(workspace, technique.path, Pin(sha256=digests[name]))
            for source in technique.module_sources.values():
                cache_bytes(workspace, source)
        return manifest

    if not directory.exists():
        publish_artifact(workspace, directory, MANIFEST_FILE, write_files)
    return open_fault_comparison(directory)


def rebuild_comparison(
    workspace: Workspace, original: FaultComparison, orders: StoredOrders, inputs: tuple[CellInput, ...]
) -> FaultComparison:
    """Publish a report with the options of `original`, on other inputs. No user's technique runs."""
    key = original.manifest.subject.model_copy(
        update={
            "generator": compute_fault_generator_digest(),
            "orders": digest_bytes(encode_document(orders)),
            "inputs": inputs,
        }
    )
    directory = get_fault_comparison_directory(workspace, key.identity)
    if not directory.exists():
        write_files = partial(_write_report, workspace, key, orders, _ChangesCache())
        publish_artifact(workspace, directory, MANIFEST_FILE, write_files)
    return open_fault_comparison(directory)


def _resolve_techniques(references: Sequence[str]) -> tuple[tuple[str, ...], UserTechniques]:
    """Return the built-in names and the users' techniques, each sorted."""
    names, paths = set(), dict[str, Path]()
    for reference in references:
        if (name := reference.lower().replace("_", "-")) in TECHNIQUES:
            names.add(name)
        elif is_file(path := expand_user_path(reference).absolute()):
            if path.name in TECHNIQUES or not paths.setdefault(path.name, path).samefile(path):
                raise ColemanError(f"Two techniques have the name {path.name}. Rename the file {path}.")
        else:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, TECHNIQUES, 1))
            raise ColemanError(f"{reference!r} is neither a file nor one of {', '.join(TECHNIQUES)}.{hint}")
    return tuple(sorted(names)), {name: load_user_technique(paths[name]) for name in sorted(paths)}


def _build_technique_input(technique: PythonTechnique | OrderFile, sha256: str) -> UserTechniqueInput:
    modules = {path: digest_bytes(source) for path, source in sorted(technique.module_sources.items())}
    return UserTechniqueInput(name=technique.path.name, sha256=sha256, sees_fix=technique.sees_fix, modules=modules)


def _collect_user_orders(
    workspace: Workspace,
    inputs: Sequence[CellInput],
    techniques: UserTechniques,
    get_changes: Callable[[Suite], ChangedLines | None],
) -> StoredOrders:
    orders: dict[str, dict[str, list[str]]] = {name: {} for name in techniques}
    with progress.track_task("Running your techniques"):
        for cell, suite in iter_suites(workspace, inputs) if techniques else ():
            for name, technique in techniques.items():
                if (
                    suite
                    and suite.triggers
                    and (order := technique.order_tests(suite, partial(get_changes, suite))) is not None
                ):
                    orders[name][cell] = order
    return StoredOrders(orders=orders)


def _write_report(
    workspace: Workspace, key: FaultComparisonKey, orders: StoredOrders, changes: _ChangesCache, directory: Path
) -> FaultComparisonManifest:
    selection = select_scores(workspace, key, orders, changes.get_changes)
    if not selection.scored_results:
        raise ColemanError(
            f"No cell can be scored: {selection.format_left_out_counts()}. `coleman faults show {key.trials[0]}` "
            "lists the triggers, and `coleman faults run --coverage` records coverage."
        )
    # Importing scipy and matplotlib takes over a second, and is unnecessary when the report is already stored.
    from coleman_core.comparison.report.writer import write_report
    from coleman_core.fault_comparison.report import build_report_content
    from coleman_core.fault_comparison.tabulation import build_tables

    summary, content = build_report_content(key, selection, build_tables(key, selection))
    write_report(content, directory)
    (directory / ORDERS_FILE).parent.mkdir()
    (directory / ORDERS_FILE).write_bytes(encode_document(orders))
    (directory / CHANGES_FILE).write_bytes(encode_document(StoredChanges(changes=changes.changes)))
    return FaultComparisonManifest(
        identity=key.identity,
        subject=key,
        **summary._asdict(),
        files=compute_file_records(directory),
        package_version=__version__,
    )
