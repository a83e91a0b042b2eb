"""`coleman rerun`: computes an imported package's results again, and lists what differs from its author's."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.evidence.coverage.recorder import record_coverage
from coleman_core.evidence.datasets import get_dataset_directory, load_dataset
from coleman_core.evidence.planner import freeze_repeated_plan
from coleman_core.evidence.plans import read_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.fault_comparison.engine import rebuild_comparison
from coleman_core.fault_comparison.inputs import list_cell_inputs
from coleman_core.fault_comparison.repository import ROOT_DIRECTORY, open_fault_comparison
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.history.repository import get_history_directory
from coleman_core.policies import POLICIES
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import REPLAY_MANIFEST_NAME, Replay, list_replay_directories, open_replay
from coleman_core.replication.manifest import (
    MANIFEST_NAME,
    PackageManifest,
    format_code_label,
    format_code_path,
    get_package_directory,
)
from coleman_core.replication.redaction import PathRedactor
from coleman_core.replication.repeated_cells import find_repeated_cells
from coleman_core.simulation.run_config import BUDGET_UNITS, RunConfig
from coleman_core.sources.archives import is_file
from coleman_core.store.documents import read_document
from coleman_core.store.identifiers import validate_identifier
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store

type Results = Mapping[str, str]


class Difference(NamedTuple):
    entry: str
    subject: str
    original: str | None
    rerun: str | None


@dataclass
class RerunResult:
    # Where each result was computed again.
    repeated: dict[str, str] = field(default_factory=dict)
    # The entries that were checked as `validate` does.
    validated: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    # A sentence for each result that was not computed again.
    skipped: list[str] = field(default_factory=list)


def rerun_package(
    workspace: Workspace, suffix: str = "rerun", parallel: int | None = None, *, run_code: bool = False
) -> RerunResult:
    """Each trial is run as TRIAL-`suffix`. Only with `run_code` do the package's policies run, in this process."""
    manifest_path = get_package_directory(workspace) / MANIFEST_NAME
    if not manifest_path.exists():
        raise ColemanError(f"No package was imported into {workspace.home}. Run `coleman import FILE` first.")
    manifest, result = read_document(manifest_path, PackageManifest), RerunResult()
    trials = manifest.list_names("trials")
    new_trials = {
        trial: validate_identifier("trial ID", f"{trial}-{suffix}")
        for trial in trials
        if not read_plan(workspace, trial).imported
    }
    if taken := sorted(set(new_trials.values()) & set(trials)):
        raise ColemanError(f"The package itself has the trial {taken[0]}. Choose another --suffix.")
    result.validated = list(map(str, manifest.entries))
    findings = validate_store(
        workspace, [str(workspace.output.joinpath(*entry)) for entry in manifest.entries]
    ).findings
    result.differences += [Difference(finding.path, finding.id, None, finding.message) for finding in findings]
    result.skipped += [
        f"Trial {trial} holds observations made elsewhere." for trial in trials if trial not in new_trials
    ]
    for trial, new_trial in new_trials.items():
        cells = find_repeated_cells(workspace, dict.fromkeys(read_plan(workspace, trial).cells, trial))
        run_trial(workspace, freeze_repeated_plan(workspace, new_trial, cells).trial, parallel=parallel)
        if trial in manifest.list_names("coverage"):
            record_coverage(workspace, new_trial, parallel)
        result.repeated[f"trials/{trial}"] = f"trials/{new_trial}"
        result.differences += _compare_trials(workspace, trial, new_trial)
    for name in manifest.list_names(ROOT_DIRECTORY):
        _repeat_fault_report(workspace, name, new_trials, result)
    for history in manifest.list_names("replays"):
        for directory in list_replay_directories(workspace, history):
            if f"output/{directory.relative_to(workspace.output).as_posix()}/{REPLAY_MANIFEST_NAME}" in manifest.files:
                _repeat_user_policies(workspace, open_replay(directory), result, run_code=run_code)
    result.skipped = list(dict.fromkeys(result.skipped))
    return result


def _compare_trials(workspace: Workspace, trial: str, new_trial: str) -> Iterator[Difference]:
    redactor = PathRedactor(workspace, ())

    def read_results(name: str, cell: str) -> Results:
        if not get_dataset_directory(workspace, name, cell).exists():
            return {}
        dataset = load_dataset(workspace, name, cell)
        rows = dataset.observations.select("test", "role", "outcome").rows()
        statuses = {f"{cell}/{role}": dataset.summary.statuses[role] for role in ROLES}
        return statuses | {f"{cell}/{role} {redactor.redact_text(test)}": outcome for test, role, outcome in rows}

    for cell in sorted(read_plan(workspace, trial).cells):
        yield from _list_differences(f"trials/{trial}", read_results(trial, cell), read_results(new_trial, cell))


def _repeat_fault_report(workspace: Workspace, name: str, new_trials: dict[str, str], result: RerunResult) -> None:
    """Users' techniques keep their stored orders. Scores that follow from durations are not compared."""
    original, entry = open_fault_comparison(workspace.output / ROOT_DIRECTORY / name), f"{ROOT_DIRECTORY}/{name}"
    key = original.manifest.subject
    inputs = list_cell_inputs(workspace, (new_trials.get(trial, trial) for trial in key.trials))
    if not any(each.coverage for each in key.inputs):  # It would add techniques.
        inputs = tuple(each.model_copy(update={"coverage": None}) for each in inputs)
    try:
        repeated = rebuild_comparison(workspace, original, original.read_orders(), inputs)
    except ColemanError as error:
        result.differences.append(Difference(entry, "the report", original.lead, str(error)))
        return
    result.repeated[entry] = f"{ROOT_DIRECTORY}/{repeated.directory.name}"
    timed_names = [name for name, technique in TECHNIQUES.items() if "durations" in technique.requirements]

    def read_scores(scores: pl.DataFrame) -> Results:
        rows = scores.filter(~pl.col("technique").is_in(timed_names)).select("cell", "technique", "apfd").rows()
        return {f"{cell} APFD of {technique}": f"{apfd:.6f}" for cell, technique, apfd in rows}

    result.differences += _list_differences(entry, read_scores(original.scores), read_scores(repeated.scores))


def _repeat_user_policies(workspace: Workspace, replay: Replay, result: RerunResult, *, run_code: bool) -> None:
    """The runs are repeated in a scratch store, because this one would return them."""
    manifest, history, root = replay.manifest, replay.manifest.history, get_package_directory(workspace)
    for config, expected in zip(manifest.settings, manifest.summary, strict=True):
        if config.policy in POLICIES:
            continue
        path = root / format_code_path(config.policy_version, config.policy)
        policy_label = format_code_label(config.policy_version, config.policy)
        if not is_file(path) or not path.resolve().is_relative_to(root.resolve()):
            result.skipped.append(f"The package lacks the code of the policy {policy_label}.")
        elif not run_code:
            result.skipped.append(
                f"The policy {policy_label} is the package's code. --run-code runs it on this machine."
            )
        else:
            with create_staging_directory(workspace.temporary) as directory:
                scratch = replace(workspace, output=directory / "output", cache=directory / "cache")
                shutil.copytree(
                    get_history_directory(workspace, history.name), get_history_directory(scratch, history.name)
                )
                options = _build_options(config, str(path), manifest.seeds.range)
                [actual] = replay_history(scratch, f"{history.name}:{history.version}", options).summary
            label = " ".join(str(value) for value in (config.labels | {"policy": policy_label}).values() if value != "")
            original, rerun = (
                {f"{label}: {name}": str(value) for name, value in summary.model_dump().items()}
                for summary in (expected, actual)
            )
            result.repeated[f"replays/{history.name} {policy_label}"] = "a scratch store"
            result.differences += _list_differences(f"replays/{history.name}", original, rerun)


def _build_options(config: RunConfig, policy_path: str, seeds: range) -> ReplayOptions:
    parameters = {f"{config.policy}.{name}": value for name, value in config.policy_parameters.items()}
    parameters |= {f"{config.reward}.{name}": value for name, value in config.reward_parameters.items()}
    return ReplayOptions.parse(
        policies=policy_path,
        rewards=config.reward,
        budgets=f"{config.budget!r}{BUDGET_UNITS[config.budget_mode]}",
        feedback=config.feedback,
        parameters=parameters,
        seeds=len(seeds),
        first_seed=seeds.start,
        top_k=config.top_k,
    )


def _list_differences(entry: str, original: Results, rerun: Results) -> list[Difference]:
    rows = (Difference(entry, key, original.get(key), rerun.get(key)) for key in dict.fromkeys([*original, *rerun]))
    return [row for row in rows if row.original != row.rerun]
