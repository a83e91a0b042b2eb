package coleman;

import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Turns JUnit's events for one class into one verdict for each test. A verdict is buffered until the next test starts,
 * because a class's teardown still counts against its last test.
 */
final class ResultRecorder {
    private static final List<String> OUTCOMES_BY_SEVERITY = Arrays.asList("pass", "skipped", "fail", "error");

    private final EventWriter writer;
    private final RunContext context;
    private final Set<String> pendingTests;
    // More than one only under a runner that overlaps its tests.
    private final Map<String, Verdict> bufferedVerdicts = new LinkedHashMap<>();
    private String lastTest;
    private String pendingOutcome = "error";
    private String pendingDiagnostic = "JUnit did not run this test.";

    private static final class Verdict {
        final long startTime = System.nanoTime();
        String outcome = "pass";
        String diagnostic = "";
        Long elapsedNanoseconds;
        boolean isRunning;
    }

    ResultRecorder(EventWriter writer, RunContext context, Collection<String> tests) {
        this.writer = writer;
        this.context = context;
        pendingTests = new LinkedHashSet<>(tests);
        // If the class's setup crashes or hangs, that is the first test's result.
        tests.stream().findFirst().ifPresent(writer::writeStart);
    }

    synchronized void registerTest(String test) {
        if (context.shouldRun(test) && pendingTests.add(test)) {
            writer.registerTests(Collections.singleton(test));
        }
    }

    /** Attributes a timeout or a crash in the setup that begins now to `test`, which need not be registered. */
    synchronized void prepareTest(String test) {
        flushVerdicts(false);
        writer.setCurrentTest(test);
    }

    /** A test that is repeated at once keeps its worst outcome. Otherwise a test with a verdict is ignored. */
    synchronized void startTest(String test) {
        if (!bufferedVerdicts.containsKey(test)) {
            prepareTest(test);
            if (!context.shouldRun(test)) {
                return;
            }
            pendingTests.remove(test);
            writer.writeStart(test);
            context.coverageLog.startTest();
            bufferedVerdicts.put(test, new Verdict());
        }
        bufferedVerdicts.get(test).isRunning = true;
        lastTest = test;
    }

    synchronized void recordOutcome(String test, String outcome, Throwable thrown) {
        if (!bufferedVerdicts.containsKey(test)) {
            startTest(test);
        }
        Verdict verdict = bufferedVerdicts.get(test);
        if (verdict != null) {
            if (OUTCOMES_BY_SEVERITY.indexOf(outcome) > OUTCOMES_BY_SEVERITY.indexOf(verdict.outcome)) {
                verdict.outcome = outcome;
            }
            verdict.isRunning &= thrown != null;
            verdict.diagnostic = EventWriter.truncate(verdict.diagnostic + formatDiagnostic(thrown));
        }
    }

    synchronized void finishTest(String test) {
        Verdict verdict = bufferedVerdicts.get(test);
        if (verdict != null) {
            verdict.elapsedNanoseconds = System.nanoTime() - verdict.startTime;
            verdict.isRunning = false;
            context.coverageLog.finishTest(test);
        }
        writer.setCurrentTest(test);
    }

    /** Records a failure outside any test: in the setup of the pending tests, or in the teardown of the last. */
    synchronized void recordClassOutcome(String outcome, Throwable thrown) {
        pendingOutcome = outcome;
        pendingDiagnostic = formatDiagnostic(thrown);
        if (outcome.equals("error")) {
            recordTeardownError(thrown);
        }
    }

    /** Returns false if the last test's verdict is no longer buffered. */
    synchronized boolean recordTeardownError(Throwable thrown) {
        if (bufferedVerdicts.containsKey(lastTest)) {
            recordOutcome(lastTest, "error", thrown);
        }
        return bufferedVerdicts.containsKey(lastTest);
    }

    synchronized boolean isPending(String test) {
        return context.shouldRun(test) && !bufferedVerdicts.containsKey(test);
    }

    synchronized void close() {
        flushVerdicts(true);
        pendingTests.forEach(test -> writer.writeResult(test, pendingOutcome, null, pendingDiagnostic));
    }

    private void flushVerdicts(boolean includeRunning) {
        bufferedVerdicts.forEach((test, verdict) -> {
            if (includeRunning || !verdict.isRunning) {
                String outcome = verdict.isRunning && verdict.outcome.equals("pass") ? "error" : verdict.outcome;
                writer.writeResult(test, outcome, verdict.elapsedNanoseconds, verdict.diagnostic);
            }
        });
        bufferedVerdicts.values().removeIf(verdict -> includeRunning || !verdict.isRunning);
    }

    private static String formatDiagnostic(Throwable thrown) {
        return thrown == null ? "" : EventWriter.formatStackTrace(thrown);
    }

    /** An assertion in one of `lifecycleMethods` (setup and teardown) says nothing about the test, so it is an error. */
    static String classifyAssertion(Throwable thrown, String testMethod, Set<String> lifecycleMethods) {
        String outcome = "fail";
        for (StackTraceElement frame : thrown.getStackTrace()) {
            if (frame.getMethodName().equals(testMethod)) {
                return "fail";
            }
            outcome = lifecycleMethods.contains(frame.getMethodName()) ? "error" : outcome;
        }
        return outcome;
    }
}
