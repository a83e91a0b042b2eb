package coleman;

import java.io.File;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.lang.model.SourceVersion;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/** Runs javac in this JVM, so that all compilations share its warm-up. */
final class Compiler {
    static final int JDK_VERSION = SourceVersion.latest().ordinal();
    private static final int MIN_RELEASE = JDK_VERSION >= 20 ? 8 : JDK_VERSION >= 12 ? 7 : JDK_VERSION >= 9 ? 6 : 3;
    private static final List<String> RELEASE_FLAGS = Arrays.asList("--release", "-source", "-target");

    private final JavaCompiler javac = ToolProvider.getSystemJavaCompiler();
    private final Path generatedSources;

    Compiler(Path generatedSources) {
        this.generatedSources = generatedSources;
    }

    /**
     * Omits each of `testSources` that does not compile, and returns their errors. Exits on an error in another file.
     */
    Map<Path, String> compile(List<Path> sources, Collection<Path> testSources, List<Path> classPath, Path output,
            String encoding, List<String> flags) throws IOException {
        List<Path> remaining = new ArrayList<>(sources);
        // As on Surefire's class path, a module's descriptor has no effect.
        remaining.removeIf(path -> path.endsWith("module-info.java"));
        Map<Path, String> omitted = new LinkedHashMap<>();
        while (true) {
            clearDirectory(output);
            clearDirectory(generatedSources);
            Map<Path, String> errors = new LinkedHashMap<>();
            if (remaining.isEmpty() || runJavac(remaining, classPath, output, encoding, flags, errors)) {
                return omitted;
            }
            errors.values().forEach(System.err::print);
            if (!testSources.containsAll(errors.keySet()) || !remaining.removeAll(errors.keySet())) {
                System.exit(1);
            }
            omitted.putAll(errors);
        }
    }

    private boolean runJavac(List<Path> sources, List<Path> classPath, Path output, String encoding,
            List<String> flags, Map<Path, String> errors) throws IOException {
        List<String> options = new ArrayList<>(Arrays.asList("-nowarn", "-g", "-Xmaxerrs", "100000",
                "-d", output.toString(), "-s", generatedSources.toString(), "-cp", joinPaths(classPath)));
        // An empty source path keeps javac from compiling sources that it finds in a library.
        Collections.addAll(options, "-sourcepath", generatedSources.resolveSibling("empty").toString());
        options.addAll(adaptFlags(flags));
        DiagnosticCollector<JavaFileObject> diagnostics = new DiagnosticCollector<>();
        // The file manager has no listener, so it prints an unmappable character's error, and the compilation goes on.
        try (StandardJavaFileManager files = javac.getStandardFileManager(null, Locale.ROOT, Charset.forName(encoding))) {
            List<File> sourceFiles = sources.stream().map(Path::toFile).collect(Collectors.toList());
            boolean succeeded = javac.getTask(null, files, diagnostics, options, null,
                    files.getJavaFileObjectsFromFiles(sourceFiles)).call();
            for (Diagnostic<? extends JavaFileObject> diagnostic : diagnostics.getDiagnostics()) {
                if (diagnostic.getKind() == Diagnostic.Kind.ERROR) {
                    Path source = Paths.get(diagnostic.getSource() == null ? "" : diagnostic.getSource().getName());
                    errors.merge(source, diagnostic + "\n", String::concat);
                }
            }
            return succeeded;
        }
    }

    /** Raises a release level that this JDK no longer supports, and replaces the flags that it does not have yet. */
    private List<String> adaptFlags(List<String> flags) {
        List<String> adapted = new ArrayList<>();
        for (int index = 0; index < flags.size(); index++) {
            String flag = flags.get(index);
            if (RELEASE_FLAGS.contains(flag) && index + 1 < flags.size()) {
                int level = Integer.parseInt(flags.get(++index).replaceFirst("^1\\.", ""));
                String release = (level <= 8 && JDK_VERSION == 8 ? "1." : "") + Math.max(level, MIN_RELEASE);
                adapted.addAll(flag.equals("--release") && JDK_VERSION == 8
                        ? Arrays.asList("-source", release, "-target", release) : Arrays.asList(flag, release));
            } else if (!flag.startsWith("-J") && (!flag.equals("-proc:full") || JDK_VERSION >= 23)) {
                adapted.add(flag);
            }
        }
        return adapted;
    }

    static String joinPaths(List<Path> paths) {
        return paths.stream().map(Path::toString).collect(Collectors.joining(":"));
    }

    /** Returns the regular files under `directory`, sorted, or none if it does not exist. */
    static List<Path> listFiles(Path directory, String suffix) throws IOException {
        if (!Files.isDirectory(directory)) {
            return new ArrayList<>();
        }
        try (Stream<Path> paths = Files.walk(directory)) {
            return paths.filter(path -> path.toString().endsWith(suffix) && Files.isRegularFile(path))
                    .sorted()
                    .collect(Collectors.toList());
        }
    }

    private static void clearDirectory(Path directory) throws IOException {
        for (Path file : listFiles(Files.createDirectories(directory), "")) {
            Files.delete(file);
        }
    }
}
