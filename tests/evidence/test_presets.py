"""Real released packages, in Docker."""

import tomllib

import tomlkit

from coleman_core.evidence import queries
from coleman_core.evidence.cells import PRESETS_DIRECTORY
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.support import commit_files, list_containers, need_registries
from tests.support import run_coleman, run_coleman_json

# The outcomes of each cell's triggers on the earlier release. All pass on the later one, and controls pass on both.
TRIGGER_OUTCOMES = {
    "black-mono-process": ["error"],
    "cli-13-release": ["fail"],
    "cli-51-release": ["fail"],
    "codec-65-release": ["fail", "error", "error"],
    "jsonschema-1018": ["error"],
    "jsonschema-575": ["fail"],
    "marshmallow-2891": ["fail"],
    "marshmallow-2936": ["pass"],
    "pysnooper-c": ["error"],
    "pysnooper-utf8": ["pass"],
}

OLD_JAVA = """package org.example; // Gr\xfc\xdfe
    import java.util.*;
    public class Words {
        public static int count(String text) {
            Vector words = new Vector();
            for (Enumeration e = new StringTokenizer(text, "%s"); e.hasMoreElements();)
                words.addElement(e.nextElement());
            return new Integer(words.size()).intValue();
        }
    }"""
OLD_TESTS = {
    "AbstractWordsTest": """abstract class AbstractWordsTest extends TestCase {
        public AbstractWordsTest(String name) { super(name); }
        public void testInherited() { assertEquals(1, "\xe9".length()); }
    }""",
    "WordsTest": """class WordsTest extends AbstractWordsTest {
        public WordsTest(String name) { super(name); }
        public static Test suite() { return new TestSuite(WordsTest.class); }
        public void testTab() { assertEquals(2, Words.count("a\\tb")); }
        public void testZone() { assertEquals("America/Los_Angeles", java.util.TimeZone.getDefault().getID()); }
        public void testAlwaysWrong() { assertEquals("x", org.apache.commons.lang.StringUtils.trim(" y ")); }
    }""",
    "EverythingTest": """class EverythingTest extends TestCase {
        public static Test suite() { TestSuite all = new TestSuite(); all.addTest(WordsTest.suite()); return all; }
    }""",
}


def test_release_presets_give_the_documented_matrix_and_reopen_without_an_engine(workspace, image, tmp_path):
    need_registries()
    command = ["faults", "run", *TRIGGER_OUTCOMES, "c-unsigned-add", "--trial", "t1", "--image", image]
    result = run_coleman_json(*command, "--fetch")
    assert result["complete"]
    for cell, triggers in TRIGGER_OUTCOMES.items():
        pairs = queries.query_pairs(workspace, "t1", cell)
        assert set(pairs["fixed"]) == {"pass"}
        assert pairs["buggy"].to_list() == ["pass", *triggers], cell
    assert queries.query_matrix(workspace).filter(cell="c-unsigned-add").select("both_pass", "expected").rows() == [
        (5, 1)
    ]
    assert run_coleman_json(*command, env={"DOCKER_HOST": f"unix://{tmp_path}/none"}) == result
    assert not list_containers(workspace)


def test_git_preset_runs_on_a_repository_with_the_same_layout(docker_workspace, tmp_path):
    need_registries()
    repository, words = tmp_path / "old", "src/java/org/example/Words.java"
    buggy = commit_files(repository, {words: (OLD_JAVA % " ").encode("latin-1"), "LICENSE.txt": "ours"})
    tests = {
        f"src/test/org/example/{name}.java": f"package org.example; import junit.framework.*; public {body}"
        for name, body in OLD_TESTS.items()
    }
    fixed = commit_files(
        repository, {name: text.encode("latin-1") for name, text in (tests | {words: OLD_JAVA % " \\t"}).items()}
    )
    recipe = tomllib.loads((PRESETS_DIRECTORY / "cli-13.toml").read_text())
    for part, revision in {"buggy": buggy, "fixed": fixed, "fixture": fixed}.items():
        recipe[part] |= {"git": repository.as_uri(), "commit": revision}
    recipe["published"] = {"both_pass": 2, "both_fail": 1, "expected": 1}
    (tmp_path / "cell.toml").write_text(tomlkit.dumps(recipe))
    assert run_trial(docker_workspace.override_settings(fetch=True), "t", [str(tmp_path / "cell.toml")]).complete
    assert queries.query_pairs(docker_workspace).select("test", "pair").rows() == [
        ("org.example.WordsTest::testAlwaysWrong", "both_fail"),
        ("org.example.WordsTest::testInherited", "both_pass"),
        ("org.example.WordsTest::testTab", "expected"),
        ("org.example.WordsTest::testZone", "both_pass"),
    ]
    assert "matches" in run_coleman("faults", "show", "t").stdout
