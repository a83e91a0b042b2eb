package coleman;

import java.io.IOException;
import java.util.List;

/** The recipe's `select_tests` and `exclude_tests`, and the job's only test. */
final class Selection {
    private final List<String> selected;
    private final List<String> excluded;
    private final String only;

    Selection(Settings settings) throws IOException {
        selected = settings.readLines("select");
        excluded = settings.readLines("exclude");
        only = settings.readFile("only");
    }

    boolean includesTest(String test) {
        return !isExcluded(test) && (selected.isEmpty() || matchesAny(test, selected))
                && (only == null || only.equals(test));
    }

    /** Whether a test whose ID starts with `prefix`, such as `org.FooTest::`, can be selected. */
    boolean includesPrefix(String prefix) {
        boolean isSelected = selected.isEmpty() || matchesAny(prefix, selected)
                || selected.stream().anyMatch(entry -> entry.startsWith(prefix));
        return !isExcluded(prefix) && isSelected && (only == null || only.startsWith(prefix));
    }

    /** Includes the tests of its nested classes. */
    boolean includesClass(String className) {
        return includesPrefix(className + "::") || includesPrefix(className + "$");
    }

    boolean isExcluded(String test) {
        return matchesAny(test, excluded);
    }

    private static boolean matchesAny(String test, List<String> entries) {
        return entries.stream().anyMatch(entry -> test.equals(entry)
                || test.startsWith(entry) && ":[(/.$".indexOf(test.charAt(entry.length())) >= 0);
    }
}
