"""A policy's identity covers the modules that it imports."""

import importlib
import sys

import pytest

from coleman_core.errors import ColemanError
from coleman_core.policies.user_policy import load_policy_class, load_policy_file
from coleman_core.store.digests import digest_file
from tests.compatibility.inputs import write_files
from tests.replay.support import build_native_frame, build_run_spec, compute_rows

FRAME = build_native_frame([[("a", 1, True), ("b", 1, False)]])
POLICY = """
import importlib.util, os, sys
{top}
class Policy:
    def score(self, build):
        {inside}
        return [weights.SIGN * ord(test.name) for test in build.tests]
"""
FROM_PATH = """spec = importlib.util.spec_from_file_location("weights", os.path.dirname(__file__) + "/lib/weights.py")
weights = importlib.util.module_from_spec(spec)
exec(open(spec.origin).read(), vars(weights))"""


def write_policy(directory, top="", inside="pass"):
    write_files(directory, {"mine.py": POLICY.format(top=top, inside=inside)})
    return str(directory / "mine.py")


@pytest.mark.parametrize(
    ("file_name", "top", "inside"),
    [
        ("weights.py", "import weights", "pass"),
        ("weights.py", "", "import weights"),
        ("weights.py", "from indirect import weights", "pass"),
        ("weights.py", "", "weights = importlib.import_module('weights')"),
        ("weights.py", "weights = importlib.import_module('wei' + 'ghts'.lower())", "pass"),
        ("package/weights.py", "", "from package import weights"),
        ("lib/weights.py", "from lib import weights", "pass"),
        ("lib/weights.py", "sys.path.insert(0, os.path.dirname(__file__) + '/lib')", "import weights"),
        ("lib/weights.py", FROM_PATH, "pass"),
    ],
)
def test_load_policy_file_identity_and_scores_follow_imported_module(tmp_path, file_name, top, inside):
    write_files(tmp_path, {"indirect.py": "import weights", "package/__init__.py": "from . import weights"})
    path, search_path, results = write_policy(tmp_path, top, inside), sys.path.copy(), []
    # The texts have one length and are written within a second, so cached bytecode would be stale.
    for sign in ("-1", "+1", "-1"):
        write_files(tmp_path, {file_name: f"SIGN = {sign}"})
        spec = build_run_spec(path)
        results.append((spec.config.identity, compute_rows(FRAME, spec)["first_failure_rank"].item()))
    assert [rank for _, rank in results] == [1, 2, 1]
    assert results[0][0] == results[2][0] != results[1][0]
    assert (sys.path, "weights" in sys.modules) == (search_path, False)


def test_imported_module_is_fresh_in_each_run_and_callers_copy_is_kept(tmp_path, monkeypatch):
    write_files(tmp_path, {"weights.py": "SIGN = 1"})
    monkeypatch.syspath_prepend(tmp_path)
    loaded = importlib.import_module("weights")
    loaded.SIGN = -1
    rows = compute_rows(FRAME, build_run_spec(write_policy(tmp_path, "import weights", "weights.SIGN *= -1")), range(3))
    assert (rows["first_failure_rank"].to_list(), sys.modules.pop("weights"), loaded.SIGN) == ([1, 1, 1], loaded, -1)


def test_module_imported_by_computed_name_during_run_is_rejected(tmp_path):
    write_files(tmp_path, {"weights.py": "SIGN = 1"})
    spec = build_run_spec(write_policy(tmp_path, inside="weights = importlib.import_module('WEIGHTS'.lower())"))
    with pytest.raises(ColemanError, match="imported weights by a name that it computed"):
        compute_rows(FRAME, spec)


def test_load_policy_file_version_covers_installed_packages_but_not_standard_library(tmp_path):
    assert load_policy_file(write_policy(tmp_path)).version == digest_file(tmp_path / "mine.py")
    assert load_policy_file(write_policy(tmp_path, "import numpy")).version != digest_file(tmp_path / "mine.py")


def test_load_policy_class_identity_follows_module_imported_in_method(tmp_path, monkeypatch):
    class Policy:
        def score(self, build):
            from weights import SIGN

            return [SIGN] * len(build.tests)

    write_files(tmp_path, {"weights.py": "SIGN = 1"})
    monkeypatch.syspath_prepend(tmp_path)
    first_version = load_policy_class(Policy).version
    sys.modules["weights"].SIGN = -1
    assert load_policy_class(Policy).version != first_version
    del sys.modules["weights"]
