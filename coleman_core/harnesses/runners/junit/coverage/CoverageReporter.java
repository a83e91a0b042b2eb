package coleman;

import java.io.BufferedInputStream;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.zip.DeflaterOutputStream;
import org.jacoco.core.analysis.Analyzer;
import org.jacoco.core.analysis.IClassCoverage;
import org.jacoco.core.data.ExecutionData;
import org.jacoco.core.data.ExecutionDataReader;
import org.jacoco.core.data.ExecutionDataStore;

/**
 * Converts CoverageLog's file to the records of evidence/coverage/records.py, after all tests have run. Arguments: the
 * build and job directories, and the subject's root.
 */
public final class CoverageReporter {
    private final List<String> classDirectories;
    private final List<String> subjectFiles;
    private final List<String> fixtureFiles;
    private final String subjectRoot;
    private final Map<Long, SubjectClass> classesById = new HashMap<>();

    private CoverageReporter(Path buildDirectory, Settings settings, String subjectRoot) throws IOException {
        classDirectories = Files.readAllLines(buildDirectory.resolve("class-directories"));
        subjectFiles = settings.readLines("subject-files");
        fixtureFiles = settings.readLines("fixture-files");
        this.subjectRoot = subjectRoot;
    }

    public static void main(String[] arguments) throws IOException {
        String token = new BufferedReader(new InputStreamReader(System.in, "US-ASCII")).readLine();
        Path buildDirectory = Paths.get(arguments[0]);
        CoverageReporter reporter = new CoverageReporter(buildDirectory, new Settings(Paths.get(arguments[1])), arguments[2]);
        try (DataInputStream log = new DataInputStream(
                        new BufferedInputStream(Files.newInputStream(buildDirectory.resolve(CoverageLog.FILE_NAME))));
                OutputStream packet = new FileOutputStream("/dev/fd/3", true)) {
            while (log.available() > 0) {
                String test = new String(readField(log), StandardCharsets.UTF_8);
                String record = "{\"test\":" + test + ",\"lines\":\"" + reporter.encodeLines(readField(log)) + "\"}";
                packet.write(("\n" + token + ":coverage " + record + "\n").getBytes(StandardCharsets.UTF_8));
            }
        }
    }

    private static byte[] readField(DataInputStream log) throws IOException {
        byte[] field = new byte[log.readInt()];
        log.readFully(field);
        return field;
    }

    private String encodeLines(byte[] executionData) throws IOException {
        ExecutionDataStore store = new ExecutionDataStore();
        ExecutionDataReader reader = new ExecutionDataReader(new ByteArrayInputStream(executionData));
        reader.setSessionInfoVisitor(session -> { });
        reader.setExecutionDataVisitor(store);
        reader.read();
        Map<String, BigInteger> bitmaps = new TreeMap<>();
        for (ExecutionData data : store.getContents()) {
            if (!classesById.containsKey(data.getId())) {
                classesById.put(data.getId(), new SubjectClass(data));
            }
            SubjectClass subjectClass = classesById.get(data.getId());
            BigInteger lines = subjectClass.computeLines(data);
            if (lines.signum() != 0) {
                bitmaps.merge(subjectClass.sourcePath, lines, BigInteger::or);
            }
        }
        ByteArrayOutputStream buffer = new ByteArrayOutputStream();
        try (OutputStream text = new DeflaterOutputStream(buffer)) {
            for (Map.Entry<String, BigInteger> entry : bitmaps.entrySet()) {
                text.write((entry.getValue().toString(16) + " " + entry.getKey() + "\n").getBytes(StandardCharsets.UTF_8));
            }
        }
        return Base64.getEncoder().encodeToString(buffer.toByteArray());
    }

    /** Returns the path from the subject's root, or null. A package need not match its directory. */
    private String findSourcePath(String packageName, String fileName) {
        List<String> matches = filterBySuffix(subjectFiles, (packageName.isEmpty() ? "" : "/" + packageName) + "/" + fileName);
        if (matches.isEmpty() && filterBySuffix(fixtureFiles, "/" + fileName).isEmpty()) {
            matches = filterBySuffix(subjectFiles, "/" + fileName);
        }
        return matches.stream().min((first, second) -> first.length() - second.length())
                .map(path -> path.equals(subjectRoot) ? fileName : path.substring(subjectRoot.length() + 1)).orElse(null);
    }

    private static List<String> filterBySuffix(List<String> paths, String suffix) {
        return paths.stream().filter(path -> path.endsWith(suffix)).collect(Collectors.toList());
    }

    /** A test's lines are the union of its probes' lines, so each probe is analyzed once for all tests. */
    private final class SubjectClass {
        private final BigInteger[] linesByProbe;
        private byte[] bytecode;
        private String sourcePath;

        SubjectClass(ExecutionData data) throws IOException {
            linesByProbe = new BigInteger[data.getProbes().length];
            for (String directory : classDirectories) {
                Path path = Paths.get(directory, data.getName() + ".class");
                if (bytecode == null && Files.isRegularFile(path)) {
                    bytecode = Files.readAllBytes(path);
                }
            }
            IClassCoverage coverage = bytecode == null ? null : analyze(data);
            if (coverage != null && !coverage.isNoMatch() && coverage.getSourceFileName() != null) {
                sourcePath = findSourcePath(coverage.getPackageName(), coverage.getSourceFileName());
            }
        }

        BigInteger computeLines(ExecutionData data) throws IOException {
            BigInteger lines = BigInteger.ZERO;
            for (int probe = 0; sourcePath != null && probe < linesByProbe.length; probe++) {
                if (data.getProbes()[probe]) {
                    if (linesByProbe[probe] == null) {
                        linesByProbe[probe] = analyzeProbe(data, probe);
                    }
                    lines = lines.or(linesByProbe[probe]);
                }
            }
            return lines;
        }

        private BigInteger analyzeProbe(ExecutionData data, int probe) throws IOException {
            ExecutionData singleProbe = new ExecutionData(data.getId(), data.getName(), linesByProbe.length);
            singleProbe.getProbes()[probe] = true;
            IClassCoverage coverage = analyze(singleProbe);
            BigInteger lines = BigInteger.ZERO;
            for (int line = Math.max(coverage.getFirstLine(), 1); line <= coverage.getLastLine(); line++) {
                if (coverage.getLine(line).getInstructionCounter().getCoveredCount() > 0) {
                    lines = lines.setBit(line);
                }
            }
            return lines;
        }

        /** Returns null for a class that JaCoCo ignores, such as a synthetic one. */
        private IClassCoverage analyze(ExecutionData data) throws IOException {
            ExecutionDataStore store = new ExecutionDataStore();
            store.put(data);
            IClassCoverage[] result = new IClassCoverage[1];
            new Analyzer(store, coverage -> result[0] = coverage).analyzeClass(bytecode, data.getName());
            return result[0];
        }
    }
}
