"""Policies that are passed as classes. Like a notebook's, these classes have no source file."""

import subprocess
import sys

import pytest

from coleman_core.errors import ColemanError
from coleman_core.policies.class_digest import digest_class
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import list_batch_directories
from coleman_core.replay.validation import validate_replays
from tests.replay.support import SMOOTHING_POLICY, generate_builds, import_builds

CELL = """
import functools, math, re
from dataclasses import dataclass, field
import numpy as np

WEIGHTS, PREFIXES, PATTERN = np.array([1.0, 2.0]), {"a", "b", "t"}, re.compile("t1")

def make_scaler(factor):
    return lambda value: value * factor

scale = make_scaler(3)

@functools.cache
def measure_name(name):
    return len(name) + 4

class Base:
    OFFSET = 5

    @property
    def bonus(self):
        return math.sqrt(6)

@dataclass
class Mine(Base):
    decay: float = 0.7
    risks: dict = field(default_factory=dict)

    def score(self, build):
        return [self.score_test(test.name) + self.bonus + super(Mine, self).OFFSET for test in build.tests]

    @staticmethod
    def score_test(name):
        return scale(measure_name(name)) * WEIGHTS[1] + (name[0] in PREFIXES) + bool(PATTERN.match(name))
"""


def define_class(source, name="Mine"):
    exec(source, namespace := {"__name__": "__main__"})
    return namespace[name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2.5"),
        ('"b"', '"c"'),
        ("t1", "t2"),
        ("(3)", "(4)"),
        ("+ 4", "- 4"),
        ("= 5", "= 6"),
        ("sqrt", "log"),
        ("0.7", "0.8"),
    ],
)
def test_digest_class_changes_with_referenced_code_and_values(old, new):
    assert digest_class(define_class(CELL)) != digest_class(define_class(CELL.replace(old, new)))


def test_digest_class_is_equal_across_processes_and_line_numbers():
    script = (
        f"# A comment\n{CELL}\nfrom coleman_core.policies.class_digest import digest_class\nprint(digest_class(Mine))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == digest_class(
        define_class(CELL)
    )


def test_replay_history_with_class_matches_file_and_reuses_only_equal_code(workspace, tmp_path):
    import_builds(workspace, "h", generate_builds(8))
    (path := tmp_path / "mine.py").write_text(CELL + "Policy = Mine")
    policies = [path, *map(define_class, (CELL, CELL, CELL.replace("t1", "t2")))]
    replays = [replay_history(workspace, "h", ReplayOptions(policies=policy, seeds=2)) for policy in policies]
    assert [replay.computed_count for replay in replays] == [2, 2, 0, 2]
    assert replays[0].scan().drop("policy").collect().equals(replays[1].scan().drop("policy").collect())
    assert validate_replays(workspace, "h") == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SMOOTHING_POLICY, "changed a global variable"),
        ("class Policy: ...", "no method `score"),
        ("import threading\nclass Policy:\n lock = threading.Lock()\n def score(self, build): ...", "cannot be hashed"),
    ],
)
def test_replay_history_rejects_class_that_cannot_be_identified(workspace, source, message):
    import_builds(workspace, "h", generate_builds(4))
    with pytest.raises(ColemanError, match=message):
        replay_history(workspace, "h", ReplayOptions(policies=define_class(source, "Policy")))
    assert list_batch_directories(workspace, "h") == []
