package coleman;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;

/** Appends each test's execution data from JaCoCo's agent to a file. Without the agent, it does nothing. */
final class CoverageLog {
    static final String FILE_NAME = "coverage";

    private Object agent;
    private Method getExecutionData;
    private OutputStream output;

    /** ProjectBuilder creates the file if the JVM has the agent. */
    CoverageLog(Path buildDirectory) throws IOException, ReflectiveOperationException {
        if (Files.exists(buildDirectory.resolve(FILE_NAME))) {
            agent = Class.forName("org.jacoco.agent.rt.RT").getMethod("getAgent").invoke(null);
            getExecutionData = Class.forName("org.jacoco.agent.rt.IAgent").getMethod("getExecutionData", boolean.class);
            output = new FileOutputStream(buildDirectory.resolve(FILE_NAME).toFile(), true);
        }
    }

    /** Discards what ran before the test, such as its class's setup. */
    void startTest() {
        if (agent != null) {
            takeExecutionData();
        }
    }

    /** An entry is the test's ID as a JSON string and the data, each after its length. */
    void finishTest(String test) {
        if (agent == null) {
            return;
        }
        try {
            ByteArrayOutputStream buffer = new ByteArrayOutputStream();
            DataOutputStream entry = new DataOutputStream(buffer);
            for (byte[] field : new byte[][] {EventWriter.quote(test).getBytes("UTF-8"), takeExecutionData()}) {
                entry.writeInt(field.length);
                entry.write(field);
            }
            buffer.writeTo(output);
        } catch (IOException exception) {
            // An exception here would become the test's result, and its coverage would be lost unnoticed.
            exception.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private byte[] takeExecutionData() {
        try {
            return (byte[]) getExecutionData.invoke(agent, true);
        } catch (ReflectiveOperationException exception) {
            throw new IllegalStateException(exception);
        }
    }
}
