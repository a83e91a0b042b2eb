import pytest

from coleman_core.evidence.library_cache import link_library
from coleman_core.evidence.queries import query_pairs
from coleman_core.evidence.source_pinning import acquire_sources
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.support import write_c_cell, write_files


def write_cell_with_library(directory, *statements):
    write_files(directory, {"library/data/value": "original"})
    return str(write_c_cell(directory, *statements, dependencies=[{"path": "library"}]))


@pytest.mark.parametrize("change", ["none", "overwrite", "delete"])
def test_link_library_shares_files_only_while_they_are_intact(workspace, tmp_path, change):
    (pinned,) = acquire_sources(workspace, write_cell_with_library(tmp_path / "cell")).dependencies
    first, second = (workspace.temporary / name / "data/value" for name in ("first", "second"))
    link_library(workspace, pinned, first.parents[1])
    (cached_path,) = workspace.temporary.glob("libraries/*/files/data/value")
    if change == "overwrite":
        cached_path.chmod(0o644)
        cached_path.write_text("modified")
    elif change == "delete":
        cached_path.unlink()
    link_library(workspace, pinned, second.parents[1])
    assert (second.read_text(), second.samefile(first)) == ("original", change == "none")


def test_a_role_cannot_alter_the_other_roles_library(sandbox_workspace, tmp_path):
    path = "../../inputs/dependencies/0/data/value"
    overwrite = f'system("chmod u+w {path}; echo modified >{path}")'
    verify = f'if (system("grep -q original {path}")) abort()'
    run_trial(sandbox_workspace, "t", [write_cell_with_library(tmp_path / "cell", overwrite, verify)], parallel=1)
    assert query_pairs(sandbox_workspace)["fixed"].to_list() == ["pass", "pass"]
