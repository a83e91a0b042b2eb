"""Constructs checkouts in Defects4J's layout."""

import zipfile

from tests.evidence.support import commit_files, run_git, write_files

SOURCE_PATH, TEST_PATH = "src/main/java/demo/Answer.java", "src/test/java/demo/AnswerTest.java"
SOURCE = "package demo;\npublic class Answer {\n    static int get() { return 42; }\n}\n"
TEST = """\
package demo;
import org.junit.*;
public class AnswerTest {
    @Test public void answer() { Assert.assertEquals(42, Answer.get()); }
    @Test public void resource() { Assert.assertNotNull(getClass().getResource("/data.txt")); }
    @Test public void broken() { Assert.fail(); }
}
"""


def build_patch(path, text, old, new, prefixes=("a/", "b/")):
    lines = text.splitlines(keepends=True)
    body = "".join(f"-{line}+{line.replace(old, new)}" if old in line else f" {line}" for line in lines)
    return f"--- {prefixes[0]}{path}\n+++ {prefixes[1]}{path}\n@@ -1,{len(lines)} +1,{len(lines)} @@\n{body}".encode()


def write_jar(path, *packages):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for package in packages:
            archive.writestr(f"{package.replace('.', '/')}/Type.class", b"")


def write_project(checkout, name, files=None, bug_count=1):
    """Every bug has the same fixed commit. Return the project's directory and that commit."""
    work_tree = checkout.parent / f"{name}-work"
    default_files = {SOURCE_PATH: SOURCE, TEST_PATH: TEST, "src/test/resources/data.txt": "data"}
    commit = commit_files(work_tree, default_files | (files or {}))
    run_git(work_tree, "clone", "--quiet", "--bare", ".", checkout / "project_repos" / f"{name.lower()}-lib.git")
    write_files(
        checkout / "framework/core/Project", {f"{name}.pm": f'sub new {{\n my $name = "{name.lower()}-lib";\n}}'}
    )
    numbers = range(1, bug_count + 1)
    project_files = {
        "active-bugs.csv": "bug.id,revision.id.buggy,revision.id.fixed,report.id,report.url\n"
        + "".join(f"{number},{'0' * 40},{commit},R-{number},UNKNOWN\n" for number in numbers),
        "dir-layout.csv": f"{commit},src/main/java,src/test/java\n",
        f"failing_tests/{commit}": "## summary ##\n--- demo.AnswerTest::broken\njava.lang.AssertionError\n",
    }
    for number in numbers:
        project_files[f"patches/{number}.src.patch"] = build_patch(SOURCE_PATH, SOURCE, "42", f"{42 + number}")
        project_files[f"trigger_tests/{number}"] = b"--- demo.AnswerTest::answer\nAssertionError: \xe9\n\tat demo.A\n"
        project_files[f"relevant_tests/{number}"] = "demo.AnswerTest\n"
    return write_files(checkout / "framework/projects" / name, project_files), commit
