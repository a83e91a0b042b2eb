import json
import shutil

import polars as pl
import pytest

from coleman_core.evidence.captures import CaptureManifest
from coleman_core.evidence.index import IndexDocument, publish_index
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.plans import CellContext
from coleman_core.evidence.repository import compute_identity
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.evidence.validation import (
    validate_capture,
    validate_dataset,
    validate_sources,
    validate_trial,
)
from coleman_core.store.documents import read_document
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.workspace import Workspace
from tests.evidence.support import FAIL_ON_INPUT_A, rewrite_document, write_c_cell
from tests.support import flip_byte, snapshot_files


@pytest.fixture(scope="module")
def template_home(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    workspace = Workspace.open(directory / "home").override_settings(sandbox="process")
    for trial in ("t", "other"):
        run_trial(workspace, trial, [str(write_c_cell(directory / "cell", FAIL_ON_INPUT_A))])
    run_trial(workspace, "broken", [str(write_c_cell(directory / "broken", "does not compile"))])
    return workspace.home


@pytest.fixture
def trial(template_home, workspace):
    shutil.copytree(template_home, workspace.home)
    return workspace.output / "trials" / "t"


def list_finding_ids(workspace, trial="t"):
    return [finding.id for finding in validate_trial(workspace, trial)]


def test_validate_trial_accepts_stray_files_and_another_version_without_writing(workspace, trial):
    for directory in [trial, *(path for path in trial.rglob("*") if path.is_dir())]:
        (directory / ".DS_Store").write_text("stray")
    for path in (trial / "plan.json", *trial.rglob("started.json")):
        rewrite_document(path, lambda body: body.update(made_by="99.0"))
    before = snapshot_files(workspace.home)
    assert (
        list_finding_ids(workspace) + list_finding_ids(workspace, "broken") + validate_sources(workspace, "cell") == []
    )
    assert snapshot_files(workspace.home) == before


def test_validate_trial_names_any_changed_or_missing_file(workspace, trial):
    context = read_document(trial / "cells" / "cell" / "context.json", CellContext)
    sources = [next(workspace.cache.rglob(pinned.sha256)) for _, pinned in context.inputs.list_pins()]
    files = [path for path in trial.rglob("[!.]*") if path.is_file()] + sources
    assert len(files) == 19
    for path in files:
        data = path.read_bytes()
        flip_byte(path) if data else path.write_bytes(b"x")
        assert [finding.path for finding in validate_trial(workspace, "t")] == [str(path)]
        path.unlink()
        reported_paths = [finding.path for finding in validate_trial(workspace, "t")]
        assert reported_paths == ([] if path.name == "complete.json" else [str(path)])
        path.write_bytes(data)


def test_validators_report_corruption_in_their_dependencies(workspace, trial):
    flip_byte(trial / "cells/cell/buggy/result/packet.log")
    assert validate_capture(workspace, "t", "cell", "buggy") == validate_dataset(workspace, "t", "cell")
    assert validate_dataset(workspace, "t", "cell") == validate_trial(workspace, "t") != []
    assert validate_capture(workspace, "t", "cell", "fixed") == validate_sources(workspace, "cell") == []
    shutil.rmtree(workspace.cache)
    assert {finding.id for finding in validate_sources(workspace, "cell")} == {"source.missing"}


def swap_roles(cell):
    for old, new in (("buggy", "swap"), ("fixed", "buggy"), ("swap", "fixed")):
        (cell / old).rename(cell / new)


def build_packet_mutation(change):
    def mutate(cell):
        log = cell / "buggy/result/packet.log"
        log.write_bytes(change(log.read_bytes(), cell))
        record = compute_file_record(log).model_dump()
        rewrite_document(log.with_name("capture.json"), lambda body: body["execution"].update(packet=record))

    return mutate


def build_table_mutation(name, change):
    def mutate(cell):
        path = cell / "dataset" / f"{name}.parquet"
        change(pl.read_parquet(path)).write_parquet(path)
        record = compute_file_record(path).model_dump()
        rewrite_document(path.with_name("dataset.json"), lambda body: body["files"].update({name: record}))

    return mutate


def build_document_mutation(name, change):
    return lambda cell: rewrite_document(next(cell.glob(name)), change)


def get_other_trial_path(cell, name):
    return cell.parents[2] / "other/cells/cell/buggy" / name


MANIFEST_PATH = "buggy/result/capture.json"
MUTATIONS = [
    (
        "contradiction",
        build_document_mutation(MANIFEST_PATH, lambda body: body["execution"]["process"]["enforced"].update(seconds=9)),
    ),
    ("misplaced", swap_roles),
    ("misplaced", lambda cell: shutil.copytree(cell, cell.with_name("extra"))),
    ("unplanned", build_document_mutation("context.json", lambda body: body["runtime"].update(toolchain="other"))),
    ("wrong-start", lambda cell: shutil.copy(get_other_trial_path(cell, "result/capture.json"), cell / MANIFEST_PATH)),
    ("contradiction", build_document_mutation(MANIFEST_PATH, lambda body: body.update(status="interrupted"))),
    (
        "contradiction",
        build_document_mutation(
            MANIFEST_PATH, lambda body: body["execution"]["process"].update(limit_reached="deadline")
        ),
    ),
    ("unsupported-status", build_packet_mutation(lambda data, cell: data[: data.rindex(b"\n", 0, -1)])),
    (
        "unsupported-status",
        build_packet_mutation(lambda data, cell: get_other_trial_path(cell, "result/packet.log").read_bytes()),
    ),
    ("wrong-observations", build_packet_mutation(lambda data, cell: data.replace(b'"fail"', b'"pass"'))),
    ("wrong-observations", build_table_mutation("observations", lambda table: table.head(3))),
    (
        "wrong-observations",
        build_table_mutation("observations", lambda table: table.with_columns(pl.col("elapsed_ns") * 0)),
    ),
    ("wrong-pairs", build_table_mutation("pairs", lambda table: table.with_columns(pair=pl.lit("expected")))),
    (
        "wrong-summary",
        build_document_mutation("dataset/dataset.json", lambda body: body["summary"]["counts"].update(expected=2)),
    ),
    ("wrong-index", build_document_mutation("../../index/*.json", lambda body: body.update(faults=2))),
]


@pytest.mark.parametrize(("rule", "mutate"), MUTATIONS)
def test_validate_trial_detects_a_mutation_with_recomputed_digests(workspace, trial, rule, mutate):
    mutate(trial / "cells" / "cell")
    assert list_finding_ids(workspace) == [f"evidence.{rule}"]


def test_validate_trial_rejects_a_pin_that_differs_from_the_recipe(workspace, trial):
    path = trial / "cells/cell/context.json"
    rewrite_document(path, lambda body: body["recipe"]["buggy"].update(sha256="0" * 64))
    rewrite_document(
        trial / "plan.json", lambda body: body["cells"].update(cell=compute_identity(read_document(path, CellContext)))
    )
    assert list_finding_ids(workspace) == ["evidence.wrong-pin"]


def test_validate_trial_rejects_a_forged_completion_marker(workspace, trial):
    broken = trial.with_name("broken")
    index = compute_identity(read_document(next(broken.glob("index/*.json")), IndexDocument))
    rewrite_document(
        shutil.copy(trial / "complete.json", broken / "complete.json"), lambda body: body.update(index=index)
    )
    assert list_finding_ids(workspace, "broken") == ["evidence.not-complete"]


def test_index_records_its_claims_and_packet_digests(trial):
    index = json.loads(next(trial.glob("index/*.json")).read_bytes())
    claims = [index[key] for key in ("admission", "generalization", "history")]
    assert claims == ["not_evaluated", "insufficient_evidence", "constructed"]
    capture = read_document(trial / "cells/cell" / MANIFEST_PATH, CaptureManifest)
    assert index["cells"][0]["packets"]["buggy"] == capture.execution.packet.sha256


@pytest.mark.parametrize(("trial_id", "cell"), [("t", "cell"), ("broken", "broken")], ids=["complete", "indexed"])
@pytest.mark.parametrize("deleted", [["."], ["buggy/result"], ["buggy/result", "dataset"], ["buggy", "dataset"]])
def test_stage_validators_report_a_missing_directory(workspace, trial, trial_id, cell, deleted):
    for name in deleted:
        shutil.rmtree(trial.with_name(trial_id) / "cells" / cell / name)
    for findings in validate_capture(workspace, trial_id, cell, "buggy"), validate_dataset(workspace, trial_id, cell):
        assert [finding.id for finding in findings] == ["store.missing-file"]


def test_validate_dataset_reports_a_missing_dataset_that_an_index_lists(workspace, trial):
    shutil.rmtree(dataset := trial.with_name("broken") / "cells/broken/dataset")
    assert [finding.path for finding in validate_dataset(workspace, "broken", "broken")] == [
        str(dataset / "dataset.json")
    ]
    assert validate_capture(workspace, "broken", "broken", "buggy") == []


def test_stage_validators_require_only_the_context_of_an_uncollected_cell(workspace):
    freeze_plan(workspace, "t", ["sample"])
    publish_index(workspace, "t")
    assert validate_capture(workspace, "t", "sample", "buggy") == validate_dataset(workspace, "t", "sample") == []
    shutil.rmtree(workspace.output / "trials/t/cells/sample")
    assert validate_capture(workspace, "t", "sample", "buggy") == validate_dataset(workspace, "t", "sample") != []
