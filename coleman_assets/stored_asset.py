"""How an asset maps to the store. Runs, jobs and the sensor all derive their events from this one description."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg

from coleman_assets.metadata import Metadata
from coleman_core.store.workspace import Workspace

UNPARTITIONED = ""  # The partition key of an asset that has no partitions.


class StoredResult(NamedTuple):
    """Something in the store that a partition can show."""

    data_version: str
    path: Path
    build_metadata: Callable[[], Metadata]
    # The data version of the asset's `tracked_input` that this result was computed from.
    input_version: str | None = None
    # False if the partition shows this result only after a run of its own asset has returned it.
    is_default: bool = True


class CheckOutcome(NamedTuple):
    passed: bool
    description: str | None = None
    metadata: Mapping[str, Any] = {}


@dataclass(frozen=True)
class StoreCheck:
    name: str
    description: str
    # It receives the partition key and the result that the partition shows, if there is one.
    evaluate: Callable[[Workspace, str, StoredResult | None], CheckOutcome]
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR
    blocking: bool = False
    # True if the check passes whenever the store entry that holds the partition has no findings.
    is_implied_by_entry: bool = False
    # True if its outcome can change with the tracked input alone. It is evaluated often, so it must be cheap.
    follows_input: bool = False


@dataclass(frozen=True)
class Step:
    """What the partitions of one asset share within a run."""

    workspace: Workspace
    instance: dg.DagsterInstance
    config: Mapping[str, Any]
    cancelled: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class StoredAsset:
    spec: dg.AssetSpec
    # The key in `ARTIFACT_KINDS` of the entries that the asset shows.
    directory: str
    # The results of one partition, with the one to show by default last. It only reads.
    list_results: Callable[[Workspace, str], Sequence[StoredResult]]
    # Returns the function that computes one partition. An asset without it is written by another asset's step.
    prepare_step: Callable[[Step], Callable[[str], StoredResult]] | None = None
    # The partition keys that an entry, given by name, affects.
    list_partitions: Callable[[Workspace, str], Iterable[str]] = lambda workspace, name: [name]
    checks: Sequence[StoreCheck] = ()
    # A result is stale once this input has another version. Other inputs are immutable or frozen by a plan.
    tracked_input: StoredAsset | None = None
    config_schema: Mapping[str, dg.Field] | None = None
    backfill_policy: dg.BackfillPolicy | None = None
    uses_sandbox: bool = False

    @property
    def key(self) -> dg.AssetKey:
        return self.spec.key
