package coleman;

import java.io.IOException;
import java.nio.file.Path;

/** The configuration and the state that all adapters share. */
final class RunContext {
    final Settings settings;
    final Selection selection;
    final Journal journal;
    final CoverageLog coverageLog;
    final boolean isLexicalOrder;

    RunContext(Path buildDirectory, Path jobDirectory, String order) throws IOException, ReflectiveOperationException {
        settings = new Settings(jobDirectory);
        selection = new Selection(settings);
        journal = new Journal(buildDirectory);
        coverageLog = new CoverageLog(buildDirectory);
        isLexicalOrder = order.equals("lexical");
    }

    boolean hasVerdict(String test) {
        return journal.contains(Journal.Table.VERDICTS, test);
    }

    boolean shouldRun(String test) {
        return selection.includesTest(test) && !hasVerdict(test);
    }
}
