import shutil

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.captures import load_capture
from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.importers.fix_commit import RecipeRequest
from coleman_core.evidence.importers.git_commit import write_recipe
from coleman_core.evidence.queries import query_pairs
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.support import commit_files, need_registries
from tests.support import require_or_skip

pytestmark = pytest.mark.system

PARENT = "<parent><groupId>demo</groupId><artifactId>root</artifactId><version>${revision}</version></parent>"
JUPITER_IMPORTS = """package demo; import static org.junit.jupiter.api.Assertions.*; import org.junit.jupiter.api.*;
    import java.nio.file.*; import java.util.stream.*; import org.junit.jupiter.params.*;
    import org.junit.jupiter.params.provider.*;"""
LIBRARY = """package demo; public class Lib {
    public static int getValue() { return %s; }
    public static void hang() { while (getValue() == 0) {} }
    public static void exit() { if (getValue() == 0) System.exit(0); }
    public static void raise() { int quotient = 1 / getValue(); }
    %s }"""
TEST_CLASSES = {
    "AddedTest": "{ @Test void exception_added() { Lib.added(); } }",
    "BadSetupTest": "{ @BeforeAll static void setUp() { Lib.raise(); } @Test void exception_setup() {} }",
    "Helper": "{ @Test void not_included() {} }",
    "ExcludedTest": "{ @Test void not_selected() {} }",
    "Configured": """{
        @Test @Tag("slow") void not_tagged() {}
        @Test @Disabled void skipped_disabled() {}
        @Test void pass_options() {
            assertEquals("a b", System.getProperty("line"));
            assertEquals("é", System.getenv("NAME"));
            assertTrue(Files.exists(Paths.get(System.getProperty("pom"))));
        }
        @Test void pass_files() throws Exception {
            assertEquals("v${revision}", Files.readAllLines(Paths.get("src/test/resources/x")).get(0));
            assertEquals("v1-SNAPSHOT", new java.util.Scanner(getClass().getResourceAsStream("/x")).next());
            Files.write(Paths.get("src/test/resources/y"), new byte[1]);
        }
        @Test void pass_processor() throws Exception { Class.forName("demo.Generated"); }
        @Nested class Inner { @Test void assertion_nested() { assertEquals(1, Lib.getValue()); } }
    }""",
    "OrderTest": """{
        static boolean ready;
        @Test @Order(1) void pass_setup() { ready = true; }
        @Test @Order(2) void timeout_hang() { assertTrue(ready); Lib.hang(); }
        @Test @Order(3) void assertion_after_hang() { assertEquals(1, Lib.getValue()); }
    }""",
    "GeneratedTest": """{
        @ParameterizedTest @ValueSource(ints = {1, 2, 3}) void row(int value) { if (value == 2) Lib.exit(); }
        @TestFactory Stream<DynamicNode> tree() {
            return Stream.of(
                DynamicContainer.dynamicContainer("a", Stream.of(
                    DynamicTest.dynamicTest("b", Lib::exit), DynamicTest.dynamicTest("b", () -> {}))),
                DynamicTest.dynamicTest("c", Lib::raise));
        }
        @TestFactory Stream<DynamicTest> factory() {
            Lib.raise();
            return Stream.of(DynamicTest.dynamicTest("a", () -> {}));
        }
    }""",
    "Version4Test": """{
        @org.junit.Test public void crash_exit() { Lib.exit(); }
        @org.junit.Test public void pass_4() {}
    }""",
    "Version3Test": "extends junit.framework.TestCase { public void test3() { Lib.raise(); } }",
}
EXPECTED_TRIGGERS = {
    "AddedTest::exception_added": "exception",
    "BadSetupTest::exception_setup": "exception",
    "Configured::skipped_disabled": None,
    "Configured::pass_options": None,
    "Configured::pass_files": None,
    "Configured::pass_processor": None,
    "Configured$Inner::assertion_nested": "assertion",
    "OrderTest::pass_setup": None,
    "OrderTest::timeout_hang": "timeout",
    "OrderTest::assertion_after_hang": "assertion",
    "GeneratedTest::row(int)[1]": None,
    "GeneratedTest::row(int)[2]": "crash",
    "GeneratedTest::row(int)[3]": None,
    "GeneratedTest::tree[1][1]": "crash",
    "GeneratedTest::tree[1][2]": None,
    "GeneratedTest::tree[2]": "exception",
    "GeneratedTest::factory[1]": "exception",
    "Version4Test::crash_exit": "crash",
    "Version4Test::pass_4": None,
    "Version3Test::test3": "exception",
}
PROCESSOR = """package demo; import javax.annotation.processing.*; import javax.lang.model.element.*;
    @SupportedAnnotationTypes("*") public class Generator extends AbstractProcessor {
        boolean done;
        public boolean process(java.util.Set<? extends TypeElement> types, RoundEnvironment round) {
            Filer filer = processingEnv.getFiler();
            if (!done) try (java.io.Writer writer = filer.createSourceFile("demo.Generated").openWriter()) {
                writer.write("package demo; class Generated {}");
            } catch (java.io.IOException error) { throw new IllegalStateException(error); }
            done = true;
            return false;
        }
    }"""
APPLICATION_BUILD = """<build>
    <testResources><testResource>
        <directory>src/test/resources</directory><filtering>true</filtering>
    </testResource></testResources>
    <plugins><plugin><artifactId>maven-surefire-plugin</artifactId><configuration>
        <includes><include>**/*Test.java</include><include>Configured</include></includes>
        <excludes><exclude>**/Excluded*</exclude></excludes>
        <excludedGroups>slow</excludedGroups>
        <argLine>@{argLine} -Dline="a b"</argLine>
        <systemPropertyVariables><pom>${project.basedir}/pom.xml</pom></systemPropertyVariables>
        <environmentVariables><NAME>é</NAME></environmentVariables>
        <properties><configurationParameters>
            junit.jupiter.testmethod.order.default = org.junit.jupiter.api.MethodOrderer$OrderAnnotation
        </configurationParameters></properties>
    </configuration></plugin></plugins></build>"""


def format_pom(artifact, body="", header="<groupId>demo</groupId><version>1</version>"):
    return f"<project><modelVersion>4.0.0</modelVersion>{header}<artifactId>{artifact}</artifactId>{body}</project>"


def format_dependencies(*coordinates, extra="<scope>test</scope>"):
    names = ("groupId", "artifactId", "version")
    entries = (
        "".join(f"<{name}>{part}</{name}>" for name, part in zip(names, item.split(":"), strict=False))
        for item in coordinates
    )
    return f"<dependencies>{''.join(f'<dependency>{entry}{extra}</dependency>' for entry in entries)}</dependencies>"


@pytest.fixture
def maven_workspace(process_workspace):
    require_or_skip(shutil.which("mvn") and shutil.which("javac"), "Maven and a JDK")
    need_registries()
    return process_workspace.override_settings(fetch=True)


def write_single_module_recipe(workspace, directory, pom_body, files=None, **options):
    sources = {"src/main/java/A.java": "class A {}", "src/test/java/ATest.java": "class ATest {}"}
    commit_files(directory, sources | {"pom.xml": format_pom("a", pom_body)} | (files or {}))
    commit_files(directory, {"src/main/java/A.java": "class A { int field; }"})
    return write_recipe(workspace, RecipeRequest(str(directory), "HEAD", **options))


@pytest.mark.parametrize(("junit_version", "jdk_version"), [("5.14.5", 11), ("6.1.3", 17)])
def test_maven_fix_commit_gives_each_trigger(maven_workspace, tmp_path, junit_version, jdk_version):
    bom = format_dependencies("org.junit:junit-bom:${junit}", extra="<type>pom</type><scope>import</scope>")
    root_body = f"""<packaging>pom</packaging><modules><module>lib</module><module>app</module></modules>
        <properties><revision>1-SNAPSHOT</revision><maven.compiler.release>9</maven.compiler.release></properties>
        <dependencyManagement>{bom}</dependencyManagement>
        <profiles><profile><id>default</id><activation><activeByDefault>true</activeByDefault></activation>
            <properties><junit>{junit_version}</junit></properties></profile></profiles>"""
    jupiter = (f"org.junit.jupiter:junit-jupiter-{name}" for name in ("api", "params"))
    dependencies = format_dependencies("demo:lib:${project.version}", "junit:junit:4.13.2", *jupiter)
    files = {
        "pom.xml": format_pom("root", root_body, "<groupId>demo</groupId><version>${revision}</version>"),
        "lib/pom.xml": format_pom("lib", header=PARENT),
        "lib/src/main/java/module-info.java": "module demo { requires java.compiler; }",
        "lib/src/main/java/demo/Lib.java": LIBRARY % (0, ""),
        "lib/src/main/java/demo/Generator.java": PROCESSOR,
        "lib/src/main/resources/META-INF/services/javax.annotation.processing.Processor": "demo.Generator",
        "app/pom.xml": format_pom("app", dependencies + APPLICATION_BUILD, PARENT),
    }
    commit_files(tmp_path / "project", files)
    tests = {
        f"app/src/test/java/demo/{name}.java": f"{JUPITER_IMPORTS} public class {name} {body}"
        for name, body in TEST_CLASSES.items()
    }
    fix = {
        "lib/src/main/java/demo/Lib.java": LIBRARY % (1, "public static void added() {}"),
        "app/src/test/resources/x": "v${revision}",
    }
    commit_files(tmp_path / "project", tests | fix)
    cell, path = write_recipe(maven_workspace, RecipeRequest(str(tmp_path / "project"), "HEAD"))
    assert find_cell(maven_workspace, cell).recipe.image == f"eclipse-temurin:{jdk_version}-jdk"
    assert str(maven_workspace.temporary) not in path.read_text()

    path.chmod(0o644)
    path.write_text(f"guards.test_timeout_seconds = 15\n{path.read_text()}")
    offline_workspace = maven_workspace.override_settings(fetch=False)
    is_complete = run_trial(offline_workspace, "t", [str(path)]).complete
    assert is_complete, load_capture(offline_workspace, "t", cell, "buggy").read_output()
    pairs = query_pairs(offline_workspace).select("test", "trigger", "pair").rows()
    assert {test.removeprefix("demo."): trigger for test, trigger, _ in pairs} == EXPECTED_TRIGGERS
    assert [test for test, trigger, pair in pairs if not trigger and pair != "both_pass"] == [
        "demo.Configured::skipped_disabled"
    ]


def test_maven_resolution_loads_no_extension_and_reads_no_environment(maven_workspace, tmp_path, monkeypatch):
    """Maven itself would fail on each of these files, because the artifact and the JVM option do not exist."""
    monkeypatch.setenv("DEMO_VALUE", "from-the-environment")
    artifact = "<groupId>demo</groupId><artifactId>missing</artifactId><version>1-SNAPSHOT</version>"
    body = f"""<properties><argLine>-Dvalue=${{env.DEMO_VALUE}}</argLine></properties>
        <build><extensions><extension>{artifact}</extension></extensions>
        <plugins><plugin>{artifact}<extensions>true</extensions></plugin></plugins></build>"""
    files = {
        ".mvn/extensions.xml": f"<extensions><extension>{artifact}</extension></extensions>",
        ".mvn/jvm.config": "-XX:+NoSuchOption",
    }
    cell, path = write_single_module_recipe(maven_workspace.override_settings(fetch=False), tmp_path / "a", body, files)
    assert "from-the-environment" not in path.read_text()
    recipe = find_cell(maven_workspace, cell).recipe
    assert recipe.limitations == ["The JVM option -Dvalue=${env.DEMO_VALUE} is omitted."]
    assert recipe.image == "eclipse-temurin:25-jdk"


@pytest.mark.parametrize(
    ("body", "fetch", "message"),
    [
        (format_dependencies("org.testng:testng:7.5.1"), True, "The tests use TestNG"),
        (format_dependencies("demo:other:1-SNAPSHOT"), True, "neither a release nor one of its modules"),
        (format_dependencies("junit:junit:4.13.2"), False, "Pass --fetch"),
        ("<unclosed>", False, "Maven rejects the project"),
    ],
    ids=["testng", "snapshot", "offline", "malformed"],
)
def test_maven_resolution_names_the_problem(maven_workspace, tmp_path, body, fetch, message):
    with pytest.raises(ColemanError, match=message):
        write_single_module_recipe(maven_workspace.override_settings(fetch=fetch), tmp_path / "a", body)


def test_maven_buggy_role_gets_the_dependency_version_that_the_fix_replaces(maven_workspace, tmp_path):
    test = """public class ATest extends junit.framework.TestCase {
        public void testVersion() { assertEquals("1.1", A.TYPE.getPackage().getImplementationVersion()); }
    }"""
    for version in ("1.0", "1.1"):
        dependencies = format_dependencies(f"commons-cli:commons-cli:{version}", "junit:junit:3.8.1", extra="")
        source = f"class A {{ static Class<?> TYPE = org.apache.commons.cli.Option.class; }} // {version}"
        files = {"pom.xml": format_pom("a", dependencies), "src/main/java/A.java": source}
        commit_files(tmp_path / "a", files | {"src/test/java/ATest.java": test})
    cell, _ = write_recipe(maven_workspace, RecipeRequest(str(tmp_path / "a"), "HEAD"))
    assert run_trial(maven_workspace.override_settings(fetch=False), "t", [cell]).complete
    assert query_pairs(maven_workspace)["trigger"].to_list() == ["assertion"]
