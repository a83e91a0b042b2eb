import json
import shutil

import polars as pl
import pytest

from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.repository import ComparisonKey, list_comparison_directories
from coleman_core.comparison.validation import validate_comparison
from coleman_core.store.documents import encode_with_checksum
from coleman_core.store.file_records import compute_file_records
from coleman_core.store.workspace import Workspace
from tests.comparison.support import MINIMAL_OPTIONS, import_builds, make_alternating_builds
from tests.support import flip_byte, snapshot_files


@pytest.fixture(scope="module")
def reference_workspace(tmp_path_factory):
    workspace = Workspace.open(tmp_path_factory.mktemp("comparison") / "home")
    import_builds(workspace, "a", make_alternating_builds(9))
    import_builds(workspace, "b", make_alternating_builds(2))
    compare_policies(workspace, ["a", "b"], MINIMAL_OPTIONS)
    return workspace


@pytest.fixture
def directory(reference_workspace, workspace):
    shutil.copytree(reference_workspace.home, workspace.home)
    return list_comparison_directories(workspace)[0]


def rewrite_manifest(directory, edit=lambda manifest: None):
    """Apply `edit` to the manifest, then update the checksums, the identity and the directory name to match."""
    manifest = json.loads((directory / "complete.json").read_text())
    del manifest["seal"]
    (directory / "complete.json").unlink()
    manifest["files"] = {name: record.model_dump() for name, record in compute_file_records(directory).items()}
    edit(manifest)
    manifest["identity"] = ComparisonKey.model_validate_json(json.dumps(manifest["subject"])).identity
    (directory / "complete.json").write_bytes(encode_with_checksum(manifest))
    return directory.rename(directory.with_name(manifest["identity"][:20]))


def mutate_table(name, **columns):
    def apply_mutation(directory):
        path = directory / f"frames/{name}.parquet"
        pl.read_parquet(path).with_columns(**columns).write_parquet(path)
        return rewrite_manifest(directory)

    return apply_mutation


def mutate_text(name, old, new):
    def apply_mutation(directory):
        (directory / name).write_text((directory / name).read_text().replace(old, new))
        return rewrite_manifest(directory)

    return apply_mutation


def mutate_manifest(edit):
    return lambda directory: rewrite_manifest(directory, edit)


def corrupt_files(action):
    def apply_mutation(directory):
        action(directory)
        return directory

    return apply_mutation


MUTATIONS = {
    "flipped byte": (
        corrupt_files(lambda directory: flip_byte(directory / "figures/detection.pdf")),
        "store.changed-file",
    ),
    "no manifest": (corrupt_files(lambda directory: (directory / "complete.json").unlink()), "store.missing-file"),
    "no replay": (
        corrupt_files(lambda directory: shutil.rmtree(directory.parents[1] / "replays/b")),
        "store.missing-file",
    ),
    "renamed": (lambda directory: directory.rename(directory.with_name("0" * 20)), "comparison.identity"),
    "more seeds": (mutate_manifest(lambda body: body["subject"]["question"].update(seeds=30)), "comparison.identity"),
    "no such budget": (
        mutate_manifest(lambda body: body["subject"]["question"].update(focus="x")),
        "comparison.identity",
    ),
    "another history": (
        mutate_manifest(lambda body: body["subject"]["inputs"][0].update(name="b")),
        "comparison.identity",
    ),
    "score": (mutate_table("scores", apfdc=pl.col("apfdc") + 1e-4), "comparison.table"),
    "verdict": (mutate_table("pairs", verdict=pl.lit("different")), "comparison.table"),
    "friedman": (mutate_table("ranks", friedman_p=0.01), "comparison.table"),
    "table omitted": (mutate_manifest(lambda body: body["files"].pop("frames/pairs.parquet")), "comparison.table"),
    "lead": (mutate_manifest(lambda body: body.update(lead="random wins.")), "comparison.text"),
    "page": (mutate_text("report.html", "0.950", "0.990"), "comparison.text"),
    "latex": (mutate_text("tables/scores.tex", "0.950", "0.990"), "comparison.text"),
    "csv": (mutate_text("tables/scores.csv", "0.95", "0.99"), "comparison.text"),
    "figure omitted": (mutate_manifest(lambda body: body["files"].pop("figures/ranks.svg")), "comparison.text"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_validate_comparison_detects_mutation(workspace, directory, name):
    apply_mutation, expected_rule_id = MUTATIONS[name]
    assert [finding.id for finding in validate_comparison(workspace, apply_mutation(directory))] == [expected_rule_id]


def test_validate_comparison_accepts_hidden_files_and_other_version_without_writing(workspace, directory):
    rewrite_manifest(directory, lambda manifest: manifest.update(package_version="99.0"))
    (directory / ".DS_Store").write_text("")
    before = snapshot_files(workspace.home)
    assert validate_comparison(workspace, directory) == []
    assert snapshot_files(workspace.home) == before


def test_validate_comparison_with_other_generator_digest_verifies_checksums_only(workspace, directory):
    (directory / "report.html").write_text("An older layout.")
    other_directory = rewrite_manifest(directory, lambda manifest: manifest["subject"].update(edition="0" * 64))
    assert validate_comparison(workspace, other_directory) == []
    flip_byte(other_directory / "report.html")
    assert [finding.id for finding in validate_comparison(workspace, other_directory)] == ["store.changed-file"]
