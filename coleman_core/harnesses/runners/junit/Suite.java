package coleman;

import java.util.Collection;

/** One test class, under one version of JUnit. An adapter's constructor takes the class and a RunContext. */
interface Suite {
    /** The tests that are known before execution, in their order of execution as far as that is known. */
    Collection<String> listTests();

    /** The other classes whose tests this class aggregates. Each runs once, as a class of its own. */
    Collection<String> listMemberClasses();

    /** Whether execution may register more tests. */
    default boolean hasDynamicTests() {
        return false;
    }

    /** Throws if the class cannot be run at all. */
    void runTests(Collection<String> selectedTests, ResultRecorder recorder) throws Throwable;
}
