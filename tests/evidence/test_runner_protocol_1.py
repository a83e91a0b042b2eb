"""Trials that release 0.1.0 planned."""

import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.collector import Collector
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.queries import query_matrix, query_observations, query_pairs
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.evidence.triggers import add_trigger_column
from coleman_core.store.workspace import Workspace
from tests.support import require_or_skip


@pytest.fixture
def store(home):
    with tarfile.open(Path(__file__).parents[1] / "compatibility/store-1.tar.gz") as archive:
        archive.extractall(home.parent, filter="data")
    return Workspace.open(home)


def test_stored_pairs_have_triggers(store):
    assert query_pairs(store, "whole").drop_nulls("trigger").select("test", "trigger").rows() == [
        ("old", "assertion"),
    ]
    assert query_matrix(store, "whole")["triggers"].to_list() == [1]


def test_stored_crash_of_the_c_runner_is_a_crash_trigger(store):
    pairs = query_pairs(store, "whole").filter(test="abort").drop("trigger").with_columns(fixed=pl.lit("pass"))
    assert add_trigger_column(pairs, query_observations(store, "whole"))["trigger"].to_list() == ["crash"]


def test_run_trial_resumes_with_the_pinned_runner_and_the_unchanged_recipe(store, monkeypatch):
    require_or_skip(shutil.which("cc"), "a C compiler")
    expected_pairs = query_pairs(store, "whole")
    trial_directory = store.output / "trials/whole"
    (trial_directory / "complete.json").unlink()
    for name in ("index", "cells/classes/dataset", "cells/classes/buggy"):
        shutil.rmtree(trial_directory / name)
    # The trial was planned with another machine's compiler.
    monkeypatch.setattr(Collector, "_verify_host", lambda *arguments: None)
    assert run_trial(store, "whole", ["classes"]).complete
    assert query_pairs(store, "whole").equals(expected_pairs)


def test_freeze_plan_rejects_a_recipe_with_another_guard(store):
    recipe_path = find_cell(store, "classes").file
    recipe_path.write_text(f"{recipe_path.read_text()}\n[guards]\npids = 4096\n")
    with pytest.raises(ColemanError, match="another recipe"):
        freeze_plan(store, "whole", ["classes"])


@pytest.mark.parametrize("preset", ["cli-13", "cli-51", "codec-65"])
def test_published_presets_keep_their_conditions(workspace, preset):
    recipe = find_cell(workspace, preset).recipe
    assert (recipe.order, recipe.image) == ("lexical", "eclipse-temurin:11-jdk")
    assert recipe.guards.model_dump(exclude_defaults=True).keys() <= {"test_timeout_seconds"}
    assert recipe.guards.test_timeout_seconds > recipe.guards.seconds
