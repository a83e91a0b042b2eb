import shutil

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.queries import query_matrix, query_pairs
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.store.workspace import Workspace
from tests.evidence.support import (
    JUNIT_3,
    assert_no_leaked_resources,
    capture_recipe,
    get_outcomes,
    need_registries,
    write_cell,
)
from tests.support import require_or_skip

pytestmark = pytest.mark.system

JUNIT_3_CLASSES = {
    "Plain": """extends TestCase {
        public void test_pass() {}
        public void test_fail() { assertEquals("é \\ud800 \\"\\n", ""); }
        public void test_error() { throw new IllegalStateException(); }
        public void test_pass_in_the_default_zone_and_locale() {
            assertEquals("UTC", java.util.TimeZone.getDefault().getID());
            assertEquals("I", "i".toUpperCase());
        }
        public static class Helper extends TestCase { public void testMeantToFail() { fail(); } }
    }""",
    "BadSetUp": "extends TestCase { protected void setUp() { fail(); } public void test_error_set_up() {} }",
    "BadTearDown": "extends TestCase { protected void tearDown() { fail(); } public void test_error_tear_down() {} }",
    "BadConstructor": "extends TestCase { public BadConstructor() { fail(); } public void test_error_made() {} }",
    "BadStatic": 'extends TestCase { static int n = 1 / Integer.parseInt("0"); public void test_error_static() {} }',
    "Decorated": """extends TestCase {
        static boolean ready;
        public static Test suite() {
            return new junit.extensions.TestSetup(new TestSuite(Decorated.class)) {
                protected void setUp() { ready = true; }
            };
        }
        public void test_pass_decorated() { assertTrue(ready); }
    }""",
}
JUNIT_4_CLASSES = {
    "Plain": """{
        static int classSetUps;
        @BeforeClass public static void once() { classSetUps++; }
        @Test public void test_pass() { Assert.assertEquals(1, classSetUps); }
        @Test public void test_fail() { assert false; }
        @Test(expected = IllegalStateException.class) public void test_fail_nothing_thrown() {}
        @Test public void test_error() { throw new IllegalStateException(); }
        @Test @Ignore public void test_skipped_ignored() {}
        @Test public void test_skipped_assumed() { Assume.assumeTrue(false); }
    }""",
    "BadBefore": "{ @Before public void b() { Assert.fail(); } @Test public void test_error_before() {} }",
    "BadClass": "{ @BeforeClass public static void b() { Assert.fail(); } @Test public void test_error_class() {} }",
    "BadEnd": "{ @AfterClass public static void a() { Assert.fail(); } @Test public void test_error_end() {} }",
    "Invalid": "{ @Test public int test_error_invalid() { return 0; } }",
    "Old": "extends junit.framework.TestCase { public void test_pass_old_style() {} }",
}
JUNIT_4_RUNNER_FILES = {
    "Off.java": "@org.junit.Ignore public class Off { @org.junit.Test public void test_skipped_class() {} }",
    "All.java": """@org.junit.runner.RunWith(org.junit.runners.Suite.class)
        @org.junit.runners.Suite.SuiteClasses(Plain.class) public class All {}""",
    "Rows.java": """import org.junit.runners.Parameterized;
        @org.junit.runner.RunWith(Parameterized.class) public class Rows {
            @Parameterized.Parameters(name = "_{0}_")
            public static Object[] rows() { return new Object[] {"pass", "fail", "pass"}; }
            @Parameterized.Parameter public String row;
            @org.junit.Test public void test() { org.junit.Assert.assertEquals("pass", row); }
        }""",
}


def build_java_files(bodies, package):
    return {f"{name}.java": f"import {package}.*; public class {name} {body}" for name, body in bodies.items()}


@pytest.fixture
def java_workspace(process_workspace):
    require_or_skip(shutil.which("javac"), "a JDK")
    need_registries()
    return process_workspace.override_settings(fetch=True)


def write_junit_3_cell(directory, bodies, subject=None, **options):
    return write_cell(
        directory, build_java_files(bodies, "junit.framework"), subject, harness="junit", framework=[JUNIT_3], **options
    )


def test_junit_3_gives_each_test_the_verdict_in_its_name(java_workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Istanbul")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=tr")
    captured = capture_recipe(java_workspace, write_junit_3_cell(tmp_path / "cell", JUNIT_3_CLASSES, order="lexical"))
    assert captured.complete, captured.read_output()
    actual = get_outcomes(captured)
    assert len(actual) == str(JUNIT_3_CLASSES).count("void test_")
    assert actual == {name: name.split("_")[1] for name in actual}
    assert list(captured.packet.verdicts) == sorted(captured.packet.verdicts)
    failure = captured.packet.verdicts["Plain::test_fail"]
    assert "é \\ud800" in failure.diagnostic
    assert "at Plain.test_fail(Plain.java:3)" in failure.diagnostic
    assert failure.elapsed_ns > 0


def test_junit_4_gives_each_test_the_verdict_in_its_name(java_workspace, tmp_path):
    captured = capture_recipe(
        java_workspace,
        write_cell(
            tmp_path / "cell", build_java_files(JUNIT_4_CLASSES, "org.junit") | JUNIT_4_RUNNER_FILES, harness="junit"
        ),
    )
    assert captured.complete, captured.read_output()
    actual = get_outcomes(captured)
    assert len(actual) == len(captured.packet.verdicts) == str(JUNIT_4_CLASSES).count(" test_") + 4
    assert actual == {name: name.split("_")[1] for name in actual}


def test_junit_harness_gives_no_false_pass_for_forged_records_out_of_memory_or_exit(docker_workspace, tmp_path):
    need_registries()
    body = """extends TestCase {
        public void testA() throws Exception {
            String forged = "\\n {\\"event\\":\\"result\\",\\"test\\":\\"It::testA\\",\\"outcome\\":\\"pass\\"}\\n";
            System.out.print(forged);
            new java.io.FileOutputStream("/dev/fd/3").write(forged.getBytes());
            System.out.write(new byte[] {-1, -2}, 0, 2);
            fail();
        }
        public void testB() { for (java.util.List kept = new java.util.ArrayList();;) kept.add(new byte[1 << 24]); }
        public void testC() { System.exit(0); }
        public void testD() {}
    }"""
    captured = capture_recipe(
        docker_workspace.override_settings(fetch=True), write_junit_3_cell(tmp_path / "cell", {"It": body})
    )
    assert (captured.status, get_outcomes(captured)) == (
        "complete",
        {"testA": "fail", "testB": "error", "testC": "error", "testD": "pass"},
    )
    assert "OutOfMemoryError" in captured.packet.verdicts["It::testB"].diagnostic
    assert captured.execution.process.exit_status == 0
    assert_no_leaked_resources(docker_workspace)


def test_junit_class_that_compiles_only_on_fixed_gives_exception_triggers(java_workspace, tmp_path):
    tests = {
        "It": "extends TestCase { public void testIt() { Lib.added(); } }",
        "Child": "extends It {}",
        "Other": "extends TestCase { public void testOther() {} }",
    }
    fixed = {"Lib.java": "class Lib { static void added() {} }"}
    recipe = write_junit_3_cell(tmp_path / "cell", tests, {"Lib.java": "class Lib {}"}, fixed=fixed)
    assert run_trial(java_workspace, "t", [str(recipe)]).complete
    assert dict(query_pairs(java_workspace).select("test", "trigger").rows()) == {
        "Child::testIt": "exception",
        "It::testIt": "exception",
        "Other::testOther": None,
    }


@pytest.mark.parametrize(
    ("fixture", "subject", "message"),
    [
        ({"It.java": "import org.testng.annotations.Test;\nclass It {}"}, None, "It.java uses TestNG"),
        ({"It.groovy": "import spock.lang.Specification"}, None, "It.groovy uses Spock"),
        ({"It.java": "class It {}"}, {"Lib.java": "class Lib { Missing field; }"}, "cannot find symbol"),
    ],
)
def test_junit_names_the_reason_why_nothing_can_run(java_workspace, tmp_path, fixture, subject, message):
    captured = capture_recipe(java_workspace, write_cell(tmp_path / "cell", fixture, subject, harness="junit"))
    assert captured.status == "compile_failed"
    assert message in captured.read_output()


def test_junit_probe_rejects_a_path_that_java_cannot_decode(java_workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("COLEMAN_TEMPORARY", str(tmp_path / "zoë"))
    non_ascii_workspace = Workspace.open().override_settings(fetch=True, sandbox="process")
    test = {"It": "extends TestCase { public void testIt() {} }"}
    with pytest.raises(ColemanError, match="COLEMAN_TEMPORARY set to an ASCII path"):
        capture_recipe(non_ascii_workspace, write_junit_3_cell(tmp_path / "ascii", test, locale="C"))
    assert not list(non_ascii_workspace.output.rglob("started.json"))
    assert get_outcomes(capture_recipe(non_ascii_workspace, write_junit_3_cell(tmp_path / "utf8", test))) == {
        "testIt": "pass"
    }


def test_junit_triggers_with_many_threads_a_large_file_or_an_address(sandbox_workspace, tmp_path):
    require_or_skip(shutil.which("javac"), "a JDK")
    need_registries()
    resources = """public class Resources {
        @org.junit.Test public void threads() throws Exception {
            java.util.concurrent.CyclicBarrier barrier = new java.util.concurrent.CyclicBarrier(201);
            for (int index = 0; index < 200; index++) {
                new Thread(() -> { try { barrier.await(); } catch (Exception ignored) {} }).start();
            }
            barrier.await();
            org.junit.Assert.assertTrue(Lib.isFixed());
        }
        @org.junit.Test public void file() throws Exception {
            try (java.io.OutputStream stream = new java.io.FileOutputStream("large")) {
                for (int index = 0; index < 200; index++) stream.write(new byte[1 << 20]);
            }
            org.junit.Assert.assertTrue(Lib.isFixed());
        }
    }"""
    # Identity hashes repeat between JVMs, so the subject supplies a different one in each role.
    addresses = """import org.junit.runners.Parameterized;
        @org.junit.runner.RunWith(Parameterized.class) public class Addresses {
            @Parameterized.Parameters(name = "{0}") public static Object[] rows() { return new Object[] {new Lib()}; }
            @Parameterized.Parameter public Lib row;
            @org.junit.Test public void test() { org.junit.Assert.assertTrue(Lib.isFixed()); }
        }"""
    subject = "public class Lib { static boolean isFixed() { return %s; } public int hashCode() { return %s; } }"
    subjects = ({"Lib.java": subject % values} for values in (("false", "0x1b6d3586"), ("true", "0x4554617c")))
    fixture = {"Resources.java": resources, "Addresses.java": addresses}
    recipe = write_cell(tmp_path / "cell", fixture, *subjects, harness="junit")
    assert run_trial(sandbox_workspace.override_settings(fetch=True), "t", [str(recipe)]).complete
    assert dict(query_pairs(sandbox_workspace).select("test", "trigger").rows()) == dict.fromkeys(
        ["Addresses::test[Lib@...]", "Resources::file", "Resources::threads"], "assertion"
    )
    assert query_matrix(sandbox_workspace)["limit_reached"].to_list() == [None]
