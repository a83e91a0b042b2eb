package coleman;

import coleman.Journal.Table;
import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.Collections;
import java.util.StringJoiner;

/**
 * Writes the records to descriptor 3, and what a later JVM must know of them to the journal. Never kept in a static
 * field, where a test could find it.
 */
final class EventWriter {
    private static final int MAX_DIAGNOSTIC_LENGTH = 16000;
    private static final String CURRENT_TEST = "test";
    private static final String CURRENT_CLASS = "class";

    private final String token = new BufferedReader(new InputStreamReader(System.in, "US-ASCII")).readLine();
    private final OutputStream output = new FileOutputStream("/dev/fd/3", true);
    private final RunContext context;
    private final Journal journal;
    private final Watchdog watchdog;
    private String startedTest;

    EventWriter(RunContext context, Watchdog watchdog) throws IOException {
        this.context = context;
        this.journal = context.journal;
        this.watchdog = watchdog;
    }

    /** The first call in a role writes `discovered`. */
    synchronized void registerTests(Collection<String> tests) {
        StringJoiner list = new StringJoiner(",", "[", "]");
        for (String test : tests) {
            journal.put(Table.REGISTERED_TESTS, test, "");
            list.add(quote(test));
        }
        writeRecord(journal.contains(Table.STATE, "discovered") ? "registered" : "discovered", ",\"tests\":" + list);
        journal.put(Table.STATE, "discovered", "");
    }

    /** A timeout or a crash from now on is a load error of `className`, or of no class if that is empty. */
    synchronized void setCurrentClass(String className) {
        journal.put(Table.STATE, CURRENT_CLASS, className);
        setCurrentTest("");
    }

    /** A timeout or a crash from now on is the result of `test`, which need not be registered yet. */
    synchronized void setCurrentTest(String test) {
        journal.put(Table.STATE, CURRENT_TEST, test);
        watchdog.resetDeadline();
    }

    synchronized void writeStart(String test) {
        setCurrentTest(test);
        if (!journal.contains(Table.REGISTERED_TESTS, test)) {
            registerTests(Collections.singleton(test));
        }
        if (!test.equals(startedTest)) {
            writeRecord("start", ",\"test\":" + quote(test));
            startedTest = test;
        }
    }

    synchronized void writeResult(String test, String outcome, Long elapsedNanoseconds, String diagnostic) {
        writeStart(test);
        writeRecord("result", ",\"test\":" + quote(test) + ",\"outcome\":" + quote(outcome) + ",\"elapsed_ns\":"
                + elapsedNanoseconds + ",\"diagnostic\":" + (diagnostic.isEmpty() ? null : quote(diagnostic)));
        journal.put(Table.VERDICTS, test, "");
        startedTest = null;
    }

    /** Attributes this JVM's timeout, or its predecessor's crash, to the current test or class. */
    synchronized void writeInterruption(String outcome, String diagnostic) {
        String test = journal.get(Table.STATE, CURRENT_TEST);
        String className = journal.get(Table.STATE, CURRENT_CLASS);
        if (!className.isEmpty()) {
            journal.put(Table.LOAD_ERRORS, className, diagnostic);
        } else if (!test.isEmpty() && context.shouldRun(test)) {
            writeResult(test, outcome, null, diagnostic);
        }
        setCurrentClass("");
    }

    synchronized void writeUnloadable(String prefix, String diagnostic) {
        writeRecord("unloadable", ",\"prefix\":" + quote(prefix) + ",\"diagnostic\":" + quote(truncate(diagnostic)));
    }

    synchronized void writeEnd() {
        writeRecord("end", "");
    }

    static String formatStackTrace(Throwable thrown) {
        StringWriter text = new StringWriter();
        try {
            thrown.printStackTrace(new PrintWriter(text));
        } catch (Throwable unprintable) {
            text.write(thrown.getClass().getName());
        }
        return truncate(text.toString());
    }

    static String truncate(String text) {
        return text.substring(0, Math.min(text.length(), MAX_DIAGNOSTIC_LENGTH));
    }

    private void writeRecord(String event, String fields) {
        String line = "\n" + token + " {\"event\":\"" + event + "\"" + fields + "}\n";
        try {
            output.write(line.getBytes(StandardCharsets.UTF_8));
        } catch (IOException closed) {
            Runtime.getRuntime().halt(1);
        }
    }

    static String quote(String text) {
        StringBuilder quoted = new StringBuilder("\"");
        text.codePoints().forEach(point -> {
            if (point < 0x20 || point == '"' || point == '\\') {
                quoted.append("\\u").append(Integer.toHexString(0x10000 | point).substring(1));
            } else if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
                quoted.append("\\\\u").append(Integer.toHexString(point));
            } else {
                quoted.appendCodePoint(point);
            }
        });
        return quoted.append('"').toString();
    }
}
