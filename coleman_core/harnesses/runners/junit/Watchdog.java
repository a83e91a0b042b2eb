package coleman;

import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Halts the JVM if it is not reset within the test timeout, because a thread cannot be stopped safely. */
final class Watchdog {
    private static final int TIMEOUT_STATUS = 124;

    private final Thread testThread = Thread.currentThread();
    private final double timeoutSeconds;
    private volatile long deadline;

    Watchdog(double timeoutSeconds) {
        this.timeoutSeconds = timeoutSeconds;
        resetDeadline();
    }

    void resetDeadline() {
        deadline = System.nanoTime() + (long) (timeoutSeconds * 1e9);
    }

    /** `onTimeout` gets the diagnostic, and holds the monitor of `lock` until the JVM halts. */
    void startThread(Object lock, Consumer<String> onTimeout) {
        // Outside the tests' thread group, whose threads some tests count.
        Thread thread = new Thread(testThread.getThreadGroup().getParent(), () -> {
            waitForDeadline();
            synchronized (lock) {
                try {
                    Throwable timeout = new Throwable("The test exceeded the timeout of " + timeoutSeconds + " s.");
                    timeout.setStackTrace(testThread.getStackTrace());
                    onTimeout.accept(EventWriter.formatStackTrace(timeout));
                } finally {
                    Runtime.getRuntime().halt(TIMEOUT_STATUS);
                }
            }
        }, "coleman-watchdog");
        thread.setDaemon(true);
        thread.start();
    }

    private void waitForDeadline() {
        for (long remaining; (remaining = deadline - System.nanoTime()) > 0; ) {
            try {
                TimeUnit.NANOSECONDS.sleep(remaining);
            } catch (InterruptedException interrupted) {
                // A test's interrupt does not cancel its timeout.
            }
        }
    }
}
