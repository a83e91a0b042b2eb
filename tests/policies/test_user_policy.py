import json
import re
import subprocess

import pytest

from coleman_core.errors import ColemanError
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import list_batch_directories
from coleman_core.replay.validation import validate_replays
from tests.replay.support import CONTEXT_COLUMNS, SMOOTHING_POLICY, generate_builds, import_builds
from tests.support import COLEMAN_EXECUTABLE, ROOT

HISTORY = generate_builds(15)


@pytest.fixture
def write_policy(tmp_path):
    def write_source(source):
        (tmp_path / "mine.py").write_text(source)
        return str(tmp_path / "mine.py")

    return write_source


def test_user_policy_with_global_state_matches_builtin(workspace, write_policy):
    import_builds(workspace, "h", HISTORY, groups=[build // 2 for build in range(15)])
    options = ReplayOptions(
        policies=[write_policy(SMOOTHING_POLICY), "recently-failed"],
        rewards=["timerank"],
        seeds=3,
        parameters={"alpha": [0.2, 0.8]},
    )
    user_rows, builtin_rows = (
        replay_history(workspace, "h", options).scan().collect().partition_by("policy", include_key=False)
    )
    assert user_rows.equals(builtin_rows)
    assert validate_replays(workspace, "h") == []


def test_user_policy_is_recomputed_after_edit_or_append(workspace, write_policy):
    import_builds(workspace, "h", HISTORY[:10])
    computed = [
        replay_history(workspace, "h", ReplayOptions(policies=[write_policy(text)])).computed_count
        for text in (SMOOTHING_POLICY, SMOOTHING_POLICY, SMOOTHING_POLICY + "#")
    ]
    assert computed == [1, 0, 1]
    import_builds(workspace, "h", HISTORY)
    appended = replay_history(workspace, "h", ReplayOptions(policies=[write_policy(SMOOTHING_POLICY)]))
    assert (appended.row_count, appended.continued_count) == (15, 0)


def test_user_policy_receives_aligned_context_and_seeded_random(workspace, write_policy):
    policy = write_policy("""
class Policy:
    def score(self, build):
        assert build.context == {"size": [1 + ord(test.name[-1]) % 3 for test in build.tests]}
        return [build.random.random() for test in build.tests]
""")
    for name in "ab":
        import_builds(workspace, name, HISTORY, context=CONTEXT_COLUMNS)
    one, other = (
        replay_history(workspace, name, ReplayOptions(policies=[policy], seeds=2)).summary[0] for name in "ab"
    )
    assert one == other
    assert one.napfd_sd > 0


@pytest.mark.parametrize("command", [["replay"], ["compare", "--seeds", 1], ["order"]], ids=lambda command: command[0])
def test_user_policy_output_does_not_corrupt_json(workspace, write_policy, command):
    import_builds(workspace, "h", HISTORY[:4])
    noise = "import os, sys\nprint('noise')\nos.system('echo noise')\nprint('noise', file=sys.__stdout__)\n"
    arguments = [
        COLEMAN_EXECUTABLE,
        *map(str, command),
        "h",
        "--policy",
        write_policy(noise + SMOOTHING_POLICY),
        "--json",
    ]
    result = subprocess.run(arguments, input="t1\n", capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)
    assert result.stderr.count("noise") >= 3 and "ordering 1" in result.stderr


def test_user_policy_example_in_docs_runs(workspace, write_policy):
    import_builds(workspace, "h", HISTORY)
    example = re.search(r"```python\n(class Policy.*?)```", (ROOT / "docs/policies.md").read_text(), re.S)[1]
    assert (
        len(
            replay_history(
                workspace, "h", ReplayOptions(policies=[write_policy(example)], parameters={"decay": [0.5, 0.9]})
            ).summary
        )
        == 2
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def score(:", "SyntaxError"),
        ("import sys\nsys.exit(3)", "line 2: SystemExit"),
        ("x = 1", "no class `Policy`"),
        ("class Policy:\n def __init__(self, needed): ...\n def score(self, build): ...", "'needed'"),
        (
            "class Policy:\n def score(self, build):\n  return [1 / (build.number - 3) for t in build.tests]",
            "line 3: Zero",
        ),
        ("class Policy:\n def score(self, build): return [1]", "one number for each"),
        ("class Policy:\n def score(self, build): return [None for t in build.tests]", "NaN or None"),
        ("class Policy:\n def score(self, build): return {t: 1 for t in build.tests}", "one number for each"),
        ("class Policy:\n def score(self, build): return sorted(build.tests)", "one number for each"),
    ],
)
def test_user_policy_error_is_located_and_stores_nothing(workspace, write_policy, source, message):
    import_builds(workspace, "h", HISTORY)
    with pytest.raises(ColemanError, match=rf"mine\.py.*{message}"):
        replay_history(workspace, "h", ReplayOptions(policies=[write_policy(source)]))
    assert list_batch_directories(workspace, "h") == []
