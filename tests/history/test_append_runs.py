import polars as pl
import pytest

from coleman_core.history import append_runs, validation
from coleman_core.history.repository import read_version
from tests.history.support import add_report, format_table, import_content, list_findings, mutate_manifest, mutate_table


@pytest.fixture
def recomputed_versions(monkeypatch):
    """The versions that validation recomputes one by one."""
    versions, check = [], validation._check_against_sources

    def record_version(workspace, history, previous):
        versions.append(history.manifest.version)
        check(workspace, history, previous)

    monkeypatch.setattr(validation, "_check_against_sources", record_version)
    return versions


@pytest.mark.parametrize("max_run_rows", [3, 1000])
def test_plain_appends_are_validated_together(workspace, recomputed_versions, monkeypatch, max_run_rows):
    monkeypatch.setattr(append_runs, "_MAX_RUN_ROWS", max_run_rows)
    monkeypatch.setattr(append_runs, "_SCAN_ROWS", 3)
    for build in (*range(1, 10), 11, 10, *range(12, 20)):
        add_report(workspace, "a", "<skipped/>" * (build == 4), build=build, variant="x", changes=[f"{build}.py"])
    for build in (20, 22):
        import_content(workspace, format_table(build, build + 1))
    assert list_findings(workspace) == []
    assert recomputed_versions == ([1, 11] if max_run_rows == 1000 else [1, 10, 11, 20, 21])


def test_each_mutation_of_a_run_has_the_findings_of_its_version(workspace, monkeypatch):
    for build in range(1, 11):
        root = import_content(workspace, format_table(build), commit=f"c{build}").root
    mutations = [
        lambda history: mutate_table(history, "native", lambda rows: rows.with_columns(pl.col("Duration") * 2)),
        lambda history: mutate_table(history, "native", lambda rows: rows.with_columns(Risk=1)),
        lambda history: mutate_table(history, "native", lambda rows: rows.cast({"Verdict": pl.Int64})),
        lambda history: mutate_table(history, "observations", lambda rows: rows.head(1)),
        lambda history: mutate_table(history, "jobs", lambda rows: rows.with_columns(commit=pl.lit("other"))),
        lambda history: mutate_table(history, "jobs", lambda rows: rows.with_columns(pl.col("version") - 1)),
        lambda history: mutate_manifest(history, lambda body: body["counts"].update(failing_builds=0)),
        lambda history: mutate_manifest(history, lambda body: body["counts"].update(jobs=1)),
        lambda history: mutate_manifest(history, lambda body: body.update(content="0" * 64)),
        lambda history: mutate_manifest(history, lambda body: body.update(grouped=True)),
        lambda history: mutate_manifest(history, lambda body: body["parts"][0].update(rows=5)),
    ]
    # Version 8 merges the first one, and no later version refers to the files of the last.
    for index, mutate in enumerate(mutations):
        for version in ((3, 8)[index % 2], 10):
            history = read_version(root, version)
            originals = {path: path.read_bytes() for path in history.directory.iterdir()}
            path = mutate(history)
            assert str(path) in [finding_path for _, finding_path in list_findings(workspace)], (index, version)
            for path, content in originals.items():
                path.write_bytes(content)
    assert list_findings(workspace) == []
