"""Recipes are only parsed here: nothing that they name is opened or fetched."""

import subprocess

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.evidence.cells import PRESETS_DIRECTORY, find_cell
from coleman_core.evidence.recipe import Recipe, parse_recipe, read_toml
from coleman_core.evidence.repository import compute_identity
from coleman_core.harnesses import HARNESSES
from coleman_core.store.digests import encode_canonical_json
from tests.fuzz.support import allow_coleman_error, corrupt_bytes, limit_examples, mutate_tree, toml_values

FULL_RECIPE = {
    "schema_version": 1,
    "id": "a-1",
    "project": "a",
    "fault": "A-1",
    "harness": "pytest",
    "buggy": {"git": "https://example.invalid/a.git", "commit": "a" * 40, "root": "src", "include": ["src/*"]},
    "fixed": {"url": "https://example.invalid/a.zip", "sha256": "b" * 64, "size": 3, "exclude": ["docs"]},
    "fixture": {"path": "tests", "licence": "MIT"},
    "dependencies": [{"pypi": "b==1.0", "sha256": "c" * 64, "machine": "arm64"}, {"path": "lib"}],
    "tests": ["t::a"],
    "published": {"expected": 1},
    "timezone": "Europe/Paris",
    "locale": "C",
    "python": "python3",
    "flags": ["-x"],
    "guards": {"seconds": 1.5, "cpus": 1, "pids": 16, "memory_mib": 64},
}
SEEDS = [FULL_RECIPE, *(read_toml(PRESETS_DIRECTORY / f"{name}.toml") for name in ("c-unsigned-add", "cli-13"))]


def assert_recipe_is_usable(recipe):
    """An accepted recipe round-trips through JSON, and its harness accepts it."""
    stored = Recipe.model_validate_json(encode_canonical_json(recipe.model_dump(mode="json")))
    assert stored == recipe and compute_identity(stored) == compute_identity(recipe)
    harness = HARNESSES[recipe.harness]
    subprocess.run(["sh", "-n"], input=harness.build_probe_script(recipe).encode(), check=True)  # Parses only.
    assert harness.get_default_image(recipe)
    "".join(harness.build_job_files(recipe).values()).encode()


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: seed["id"])
def test_parse_recipe_accepts_the_seeds(seed):
    assert_recipe_is_usable(parse_recipe(seed, "seed"))


@limit_examples(400)
@given(st.one_of([mutate_tree(seed, toml_values) for seed in SEEDS]))
def test_parse_recipe_accepts_or_rejects_mutated_values(values):
    with allow_coleman_error():
        assert_recipe_is_usable(parse_recipe(values, "fuzz"))


@limit_examples(150)
@given(data=corrupt_bytes(tomlkit.dumps(FULL_RECIPE).encode()) | corrupt_bytes(b'preset = "sample"\n'))
def test_find_cell_accepts_or_rejects_a_corrupt_entry(workspace, data):
    (entry := workspace.home / "recipes" / "a-1.toml").parent.mkdir(parents=True, exist_ok=True)
    entry.write_bytes(data)
    with allow_coleman_error():
        assert_recipe_is_usable(find_cell(workspace, "a-1").recipe)
