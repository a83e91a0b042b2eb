package coleman;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;

/** The job files that harnesses/junit.py writes. A list is one value, with one item a line. */
final class Settings {
    private final Properties maven = new Properties();
    private final Path jobDirectory;

    Settings(Path jobDirectory) throws IOException {
        this.jobDirectory = jobDirectory;
        try (InputStream stream = Files.newInputStream(jobDirectory.resolve("maven.properties"))) {
            maven.load(stream);
        }
    }

    boolean isMavenBuild() {
        return !maven.isEmpty();
    }

    boolean hasKey(String key) {
        return maven.containsKey(key);
    }

    String getValue(String key) {
        return maven.getProperty(key, "");
    }

    List<String> getList(String key) {
        return splitLines(getValue(key));
    }

    /** Returns null if the job has no such file. */
    String readFile(String name) throws IOException {
        Path path = jobDirectory.resolve(name);
        return Files.exists(path) ? new String(Files.readAllBytes(path), StandardCharsets.UTF_8) : null;
    }

    List<String> readLines(String name) throws IOException {
        return splitLines(readFile(name));
    }

    private static List<String> splitLines(String text) {
        List<String> lines = new ArrayList<>(Arrays.asList(text.split("\n")));
        lines.removeIf(String::isEmpty);
        return lines;
    }
}
