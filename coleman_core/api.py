"""The Python API. Each method imports its pipeline when it is called, so a script loads only what it uses."""

import functools
import os
import re
import warnings
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import polars as pl
from pydantic import BeforeValidator, ConfigDict, PlainValidator, PositiveInt, ValidationError, validate_call

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.history.models import TableName
from coleman_core.store.findings import Finding
from coleman_core.store.workspace import Workspace

if TYPE_CHECKING:
    from coleman_core.comparison.repository import Comparison
    from coleman_core.fault_comparison.repository import FaultComparison
    from coleman_core.history.repository import History

__all__ = ["Coleman", "ColemanError", "Results"]


def _convert_to_text(value: object) -> str:
    """Convert a name, a path or an integer to its text on the command line."""
    if isinstance(value, str | os.PathLike) and "\0" not in (text := os.fsdecode(value)):
        return text
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    advice = ". Pass several as separate arguments" if isinstance(value, list | tuple) else ""
    raise ValueError(f"expected a name or a path, not {value!r:.60}{advice}")


def _convert_table_input(value: object) -> object:
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return value
    if isinstance(value, str | os.PathLike | list | tuple):
        return _convert_to_text(value)
    raise ValueError(f"expected a path or a Polars frame, not a {type(value).__name__}")


type Text = Annotated[str, BeforeValidator(_convert_to_text)]
type TextOrPath = Annotated[str | os.PathLike[str], PlainValidator(_convert_to_text)]
type TableInput = Annotated[str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame, PlainValidator(_convert_table_input)]


def _validate_arguments[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    """Validate a call against the method's annotations. Keyword options are validated by their own model."""
    # A return type may be imported for type checking only, and pydantic would evaluate it.
    annotations = get_annotations(method, format=Format.FORWARDREF)
    method.__annotations__ = {name: annotation for name, annotation in annotations.items() if name != "return"}
    validated = validate_call(method, config=ConfigDict(arbitrary_types_allowed=True, defer_build=True))  # type: ignore[call-overload]

    @functools.wraps(method)
    def call_method(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return validated(*args, **kwargs)  # type: ignore[no-any-return]
        except ValidationError as error:
            if not error.title.endswith(method.__name__):  # It comes from the method's body.
                raise
            # Pydantic locates a positional argument by its index alone.
            problems = re.sub(r"(^|; )(\d+): ", r"\1argument \2: ", format_validation_error(error))
            raise ColemanError(f"Invalid call of {method.__qualname__}: {problems}.") from None

    return call_method


@dataclass(frozen=True)
class Results:
    summary: pl.DataFrame
    rows: pl.LazyFrame
    path: Path
    identity: str
    variants: pl.DataFrame  # the summary for each variant of the history's jobs; empty if there are none


class Coleman:
    """The workspace at `home`, or else at COLEMAN_HOME. The other arguments override its settings, as the flags do."""

    @_validate_arguments
    def __init__(
        self,
        home: TextOrPath | None = None,
        *,
        fetch: bool | None = None,
        sandbox: str | None = None,
        image: str | None = None,
    ) -> None:
        self.workspace = Workspace.open(home).override_settings(fetch=fetch, sandbox=sandbox, image=image)

    @_validate_arguments
    def add_history(self, name: Text, *paths: TableInput, **options: Any) -> pl.DataFrame:
        """Create the history or append to it, and return its counts."""
        from coleman_core.history.importer import add_history
        from coleman_core.history.request import build_import_request

        result = add_history(self.workspace, name, build_import_request(*paths, **options))
        return _build_counts_frame([result.history])

    @_validate_arguments
    def histories(self) -> pl.DataFrame:
        from coleman_core.history.repository import list_history_names, read_latest_version

        names = list_history_names(self.workspace)
        return _build_counts_frame(read_latest_version(self.workspace, name) for name in names)

    @_validate_arguments
    def history(self, name: Text, table: Literal[TableName, "changes"] = "native") -> pl.LazyFrame:
        from coleman_core.history.repository import open_history

        history = open_history(self.workspace, name)
        return history.read_changes().lazy() if table == "changes" else history.scan(table)

    @_validate_arguments
    def flaky_tests(self, name: Text, *, window: int | None = None) -> pl.DataFrame:
        """Return the tests of a history that passed on a rerun, or had both verdicts on one commit and variant."""
        from coleman_core.history.flaky_tests import find_flaky_tests
        from coleman_core.history.repository import read_latest_version

        return find_flaky_tests(read_latest_version(self.workspace, name), window)

    @_validate_arguments
    def export_history(
        self, name: Text, path: TextOrPath, *, last: int | None = None, builds: Sequence[Text] = ()
    ) -> Path:
        """Write every build, the `last` ones, or those labeled `builds` to a file for `merge_histories`."""
        from coleman_core.history.merging import export_builds

        export_builds(self.workspace, name, Path(path), last=last, builds=builds)
        return Path(path)

    @_validate_arguments
    def merge_histories(self, *sources: TextOrPath, name: Text | None = None) -> pl.DataFrame:
        """Add the builds of workspaces or exported files, and return the counts of the histories."""
        from coleman_core.history.merging import merge_sources, open_merge_sources

        results = merge_sources(self.workspace, open_merge_sources(list(map(str, sources)), name))
        return _build_counts_frame(result.history for result in results)

    @_validate_arguments
    def prune_history(self, name: Text, keep: Text, *, dry_run: bool = False) -> pl.DataFrame:
        """Delete all but a number of builds, or those of an age such as "90d". Return the deleted jobs."""
        from coleman_core.history_removal import prune_history

        return _build_jobs_frame(prune_history(self.workspace, name, keep, dry_run=dry_run).jobs)

    @_validate_arguments
    def drop_builds(self, name: Text, *labels: Text, dry_run: bool = False) -> pl.DataFrame:
        from coleman_core.history_removal import drop_builds

        return _build_jobs_frame(drop_builds(self.workspace, name, labels, dry_run=dry_run).jobs)

    @_validate_arguments
    def remove_history(self, name: Text, *, dry_run: bool = False) -> pl.DataFrame:
        from coleman_core.history_removal import remove_history

        return _build_jobs_frame(remove_history(self.workspace, name, dry_run=dry_run).jobs)

    @_validate_arguments
    def replay(self, name: Text, *, threads: int | None = None, **options: Any) -> Results:
        from coleman_core.replay.engine import replay_history
        from coleman_core.replay.options import ReplayOptions
        from coleman_core.replay.variant_scores import summarize_variants

        replay = replay_history(self.workspace, name, ReplayOptions.parse(**options), threads)
        summary = pl.DataFrame([row.model_dump() for row in replay.summary], infer_schema_length=None)
        return Results(
            summary,
            replay.scan(),
            replay.results_directory,
            replay.identity,
            summarize_variants(self.workspace, replay),
        )

    @_validate_arguments
    def score(
        self, schedule: TableInput, *, history: Text | None = None, budget: Any = 1, top_k: int | None = None
    ) -> pl.DataFrame:
        """Score another tool's orders, build by build."""
        from coleman_core.history.repository import open_history
        from coleman_core.replay.schedules import score_schedule

        stored_history = open_history(self.workspace, history) if history else None
        return score_schedule(schedule, budget, stored_history, top_k=top_k).rows

    @_validate_arguments
    def compare(self, *names: Text, export: TextOrPath | None = None, **options: Any) -> Comparison:
        """With `export`, the report is also copied to that directory, and the result's paths lead to the copy."""
        from coleman_core.comparison.engine import compare_policies
        from coleman_core.comparison.export import export_comparison, resolve_export_directory
        from coleman_core.comparison.options import ComparisonOptions

        export_directory = resolve_export_directory(self.workspace, export) if export else None
        comparison = compare_policies(self.workspace, names, ComparisonOptions.parse(**options))
        if export_directory:
            return replace(comparison, directory=export_comparison(self.workspace, comparison, export_directory).parent)
        return comparison

    @_validate_arguments
    def order(self, name: Text, tests: Any, **options: Any) -> pl.DataFrame:
        """Order `tests`, a collection of names, for the next build. Each has its last duration, failures and reason."""
        from coleman_core.ordering.prioritizer import order_tests

        ranked_tests = order_tests(self.workspace, name, tests, **options).tests
        schema = {"test": pl.String, "seconds": pl.Float64, "failures": pl.Int64, "reason": pl.String}
        return pl.DataFrame([tuple(test.describe().values()) for test in ranked_tests], schema, orient="row")

    @_validate_arguments
    def run_trial(self, trial: Text, *cells: TextOrPath, coverage: bool = False) -> pl.DataFrame:
        """Return the trial's matrix. A role that was not collected has its status in `buggy` or `fixed`."""
        from coleman_core.evidence.coverage.recorder import record_coverage
        from coleman_core.evidence.trial_runner import run_trial

        run_trial(self.workspace, trial, list(map(str, cells)))
        if coverage:
            record_coverage(self.workspace, trial)
        return self.matrix(trial)

    @_validate_arguments
    def coverage(self, trial: Text, cell: Text) -> pl.DataFrame:
        """Return the lines that each test executed on the buggy role, with a row for each test and file."""
        from coleman_core.evidence.coverage.queries import query_coverage

        return query_coverage(self.workspace, trial, cell)

    @_validate_arguments
    def compare_faults(self, *trials: Text, export: TextOrPath | None = None, **options: Any) -> FaultComparison:
        """Compare prioritization techniques on the trials' faults. `export` is as for `compare`."""
        from coleman_core.comparison.export import export_comparison, resolve_export_directory
        from coleman_core.fault_comparison.engine import compare_techniques
        from coleman_core.fault_comparison.options import FaultComparisonOptions

        export_directory = resolve_export_directory(self.workspace, export) if export else None
        comparison = compare_techniques(self.workspace, trials, FaultComparisonOptions.parse(**options))
        if export_directory:
            return replace(comparison, directory=export_comparison(self.workspace, comparison, export_directory).parent)
        return comparison

    @_validate_arguments
    def matrix(self, trial: Text | None = None) -> pl.DataFrame:
        from coleman_core.evidence.queries import query_matrix

        return query_matrix(self.workspace, trial)

    @_validate_arguments
    def pairs(self, trial: Text | None = None, cell: Text | None = None) -> pl.DataFrame:
        from coleman_core.evidence.queries import query_pairs, require_selection

        require_selection(self.workspace, trial, cell)
        return query_pairs(self.workspace, trial, cell)

    @_validate_arguments
    def observations(self, trial: Text | None = None, cell: Text | None = None) -> pl.DataFrame:
        from coleman_core.evidence.queries import query_observations, require_selection

        require_selection(self.workspace, trial, cell)
        return query_observations(self.workspace, trial, cell)

    @_validate_arguments
    def flaky(self, cell: Text | None = None) -> pl.DataFrame:
        from coleman_core.evidence.queries import query_flaky_tests, require_selection

        require_selection(self.workspace, None, cell)
        return query_flaky_tests(self.workspace, cell)

    @_validate_arguments
    def validate(self, *targets: TextOrPath) -> pl.DataFrame:
        """Return a row for each finding."""
        from coleman_core.validation import validate_store

        findings = validate_store(self.workspace, list(map(str, targets))).findings
        return pl.DataFrame(map(asdict, findings), {field.name: pl.String for field in fields(Finding)})

    @_validate_arguments
    def export_package(self, *names: Text, out: TextOrPath, code: Sequence[TextOrPath] = ()) -> Path:
        from coleman_core.replication.exporter import export_package

        export_package(self.workspace, names, Path(out), [Path(path) for path in code])
        return Path(out).expanduser()

    @_validate_arguments
    def import_package(self, path: TextOrPath) -> pl.DataFrame:
        """Return a row for each trial, history and report."""
        from coleman_core.replication.importer import import_package

        entries = import_package(self.workspace, Path(path)).entries
        return pl.DataFrame(entries, {"kind": pl.String, "name": pl.String}, orient="row")

    @_validate_arguments
    def rerun_package(
        self, *, suffix: Text = "rerun", parallel: PositiveInt | None = None, run_code: bool = False
    ) -> pl.DataFrame:
        """Return a row for each difference. Whatever was not run is reported as a warning."""
        from coleman_core.replication.rerun import Difference, rerun_package

        result = rerun_package(self.workspace, suffix, parallel, run_code=run_code)
        for reason in result.skipped:
            warnings.warn(reason, stacklevel=4)
        return pl.DataFrame(result.differences, dict.fromkeys(Difference._fields, pl.String), orient="row")

    @_validate_arguments
    def gc(self, *, dry_run: bool = False, shared_cache: bool = False) -> pl.DataFrame:
        """Return a row for each deleted path. Whatever was skipped is reported as a warning."""
        from coleman_core.garbage_collection import collect_garbage

        collection = collect_garbage(self.workspace, dry_run=dry_run, shared_cache=shared_cache)
        for reason in collection.skipped:
            warnings.warn(reason, stacklevel=4)
        rows = [(item.kind, str(item.path), item.size) for item in collection.items]
        return pl.DataFrame(rows, {"kind": pl.String, "path": pl.String, "size": pl.Int64}, orient="row")


def _build_jobs_frame(labels: list[str]) -> pl.DataFrame:
    return pl.DataFrame({"job": labels}, {"job": pl.String})


def _build_counts_frame(histories: Iterable[History]) -> pl.DataFrame:
    def build_row(history: History) -> dict[str, object]:
        manifest, counts = history.manifest, history.manifest.counts
        labels = manifest.model_dump(include={"name", "version", "grouped"}) | {"generated": manifest.generated}
        return labels | counts.model_dump(exclude={"excluded", "outcomes"}) | counts.excluded.model_dump()

    return pl.DataFrame(map(build_row, histories))
