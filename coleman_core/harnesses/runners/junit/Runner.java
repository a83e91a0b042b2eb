package coleman;

import coleman.Journal.Table;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Runs the tests that have no verdict yet. Arguments: the build and job directories, the order, the test timeout in
 * seconds, and the previous JVM's exit status.
 */
public final class Runner {
    private static final int MAX_TESTS = 100000;

    private final RunContext context;
    private final Journal journal;
    private final EventWriter writer;
    private final Map<String, List<Suite>> suitesByClass = new LinkedHashMap<>();

    private Runner(RunContext context, EventWriter writer) {
        this.context = context;
        this.journal = context.journal;
        this.writer = writer;
    }

    public static void main(String[] arguments) throws Exception {
        Path restartMarker = Paths.get(arguments[0], "restart");
        RunContext context = new RunContext(Paths.get(arguments[0]), Paths.get(arguments[1]), arguments[2]);
        Watchdog watchdog = new Watchdog(Double.parseDouble(arguments[3]));
        EventWriter writer = new EventWriter(context, watchdog);
        writer.writeInterruption("crash", "The JVM exited with status " + arguments[4] + ".");
        Runner runner = new Runner(context, writer);
        if (runner.recordProgress()) {
            Files.createFile(restartMarker);
        }
        watchdog.startThread(writer, diagnostic -> writer.writeInterruption("timeout", diagnostic));
        int status = 1;
        try {
            runner.discoverTests();
            if (context.journal.listKeys(Table.REGISTERED_TESTS).size() <= MAX_TESTS) {
                runner.runTests();
            }
            Files.deleteIfExists(restartMarker);
            status = 0;
        } catch (Throwable thrown) {
            thrown.printStackTrace();
        } finally {
            System.out.flush();
            // Threads and shutdown hooks that tests left behind could only hang a run that has all its verdicts.
            Runtime.getRuntime().halt(status);
        }
    }

    /** Returns false if the previous JVM achieved nothing, so that restarts end. */
    private boolean recordProgress() {
        String progress = Stream.of(Table.VERDICTS, Table.LOAD_ERRORS, Table.FINISHED_CLASSES, Table.STARTED_NODES)
                .map(table -> journal.listKeys(table).size()).collect(Collectors.toList()).toString();
        boolean hasProgress = !progress.equals(journal.get(Table.STATE, "progress"));
        journal.put(Table.STATE, "progress", progress);
        return hasProgress;
    }

    private void discoverTests() {
        List<String> classNames = journal.listKeys(Table.CANDIDATES);
        Set<String> tests = new LinkedHashSet<>();
        for (int index = 0; index < classNames.size(); index++) {
            String className = classNames.get(index);
            if (journal.contains(Table.FINISHED_CLASSES, className) || journal.contains(Table.LOAD_ERRORS, className)
                    || context.selection.isExcluded(className)) {
                continue;
            }
            writer.setCurrentClass(className);
            try {
                suitesByClass.put(className, createSuites(Class.forName(className, false, Runner.class.getClassLoader())));
            } catch (Throwable thrown) {
                Throwable cause = thrown instanceof InvocationTargetException ? thrown.getCause() : thrown;
                journal.put(Table.LOAD_ERRORS, className, EventWriter.formatStackTrace(cause));
                continue;
            }
            for (Suite suite : suitesByClass.get(className)) {
                tests.addAll(listSelectedTests(suite));
                for (String member : suite.listMemberClasses()) {
                    // Without Surefire's patterns, every class of the fixture is a candidate already.
                    if (context.settings.isMavenBuild() && !journal.contains(Table.CANDIDATES, member)) {
                        journal.put(Table.CANDIDATES, member, "");
                        classNames.add(member);
                    }
                }
            }
        }
        writer.setCurrentClass("");
        writer.registerTests(tests);
        for (String className : journal.listKeys(Table.LOAD_ERRORS)) {
            if (context.selection.includesClass(className)) {
                writer.writeUnloadable(className + "::", journal.get(Table.LOAD_ERRORS, className));
                writer.writeUnloadable(className + "$", journal.get(Table.LOAD_ERRORS, className));
            }
        }
    }

    private List<Suite> createSuites(Class<?> candidate) throws ReflectiveOperationException {
        List<Suite> suites = new ArrayList<>();
        boolean isInner = candidate.isMemberClass() && !Modifier.isStatic(candidate.getModifiers());
        if (Modifier.isAbstract(candidate.getModifiers()) || candidate.getCanonicalName() == null || isInner) {
            return suites;
        }
        addSuite(suites, "JUnit4Suite", candidate);
        if (suites.stream().allMatch(suite -> suite.listTests().isEmpty())) {
            addSuite(suites, "JUnit3Suite", candidate);
        }
        addSuite(suites, "PlatformSuite", candidate);
        return suites;
    }

    /** An adapter was compiled only if its framework is on the class path. */
    private void addSuite(List<Suite> suites, String adapter, Class<?> candidate) throws ReflectiveOperationException {
        if (Runner.class.getResource(adapter + ".class") != null) {
            suites.add((Suite) Class.forName("coleman." + adapter).getDeclaredConstructor(Class.class, RunContext.class)
                    .newInstance(candidate, context));
        }
    }

    private List<String> listSelectedTests(Suite suite) {
        Stream<String> tests = suite.listTests().stream().filter(context::shouldRun);
        return (context.isLexicalOrder ? tests.sorted() : tests).collect(Collectors.toList());
    }

    private void runTests() {
        suitesByClass.forEach((className, suites) -> {
            suites.forEach(this::runSuite);
            journal.put(Table.FINISHED_CLASSES, className, "");
        });
        for (String test : journal.listKeys(Table.REGISTERED_TESTS)) {
            if (!context.hasVerdict(test)) {
                writer.writeResult(test, "error", null, "JUnit did not find this test again after the JVM restarted.");
            }
        }
        writer.writeEnd();
    }

    private void runSuite(Suite suite) {
        List<String> tests = listSelectedTests(suite);
        if (!tests.isEmpty() || suite.hasDynamicTests()) {
            ResultRecorder recorder = new ResultRecorder(writer, context, tests);
            try {
                suite.runTests(new LinkedHashSet<>(tests), recorder);
            } catch (Throwable thrown) {
                recorder.recordClassOutcome("error", thrown);
            }
            recorder.close();
            // As in Surefire, a test's interrupt does not reach the next class.
            Thread.interrupted();
        }
    }
}
