package coleman;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Compiles the subject, the tests and the adapters. Writes the test classes to the journal, and the JVM's command to
 * launch.sh. Arguments: the build, job and runner directories, the subject, the fixture, the libraries, the
 * coverage tools, javac's flags.
 */
public final class ProjectBuilder {
    // The name of each framework whose tests would vanish, and a pattern for its imports.
    private static final String[][] UNSUPPORTED_FRAMEWORKS = {
        {"TestNG", "org\\.testng\\.annotations\\.(Test\\b|\\*)"},
        {"Spock", "spock\\.lang\\."},
    };
    private static final Pattern PACKAGE = Pattern.compile("(?m)^\\s*package\\s+([^\\s;]+)\\s*;");
    private static final Pattern TOP_LEVEL_CLASS = Pattern.compile("(?m)^(?:(?:public|final) )*class (\\w+)");

    private final Path checkout = resolvePath("");
    private final Path buildDirectory;
    private final Settings settings;
    private final Journal journal;
    private final Compiler compiler;
    private final List<Path> classPath = new ArrayList<>();
    private final List<String> environment = new ArrayList<>();
    private final List<String> projectOptions = new ArrayList<>();

    private ProjectBuilder(Path buildDirectory, Path jobDirectory) throws IOException {
        this.buildDirectory = buildDirectory;
        settings = new Settings(jobDirectory);
        journal = new Journal(buildDirectory);
        compiler = new Compiler(buildDirectory.resolve("generated"));
    }

    public static void main(String[] arguments) throws IOException {
        ProjectBuilder builder = new ProjectBuilder(resolvePath(arguments[0]), resolvePath(arguments[1]));
        List<Path> libraries = resolvePaths(arguments[5]);
        List<String> flags = Arrays.asList(arguments).subList(7, arguments.length);
        builder.rejectUnsupportedFrameworks();
        if (builder.settings.isMavenBuild()) {
            builder.buildMavenProject(libraries, flags);
        } else {
            libraries.addAll(0, Arrays.asList(resolvePath(arguments[3]), resolvePath(arguments[4])));
            builder.buildSourceRoots(libraries, flags);
        }
        if (!arguments[6].isEmpty()) {
            builder.prepareCoverage(resolvePath(arguments[2]), resolvePaths(arguments[6]));
        }
        builder.compileAdapters(resolvePath(arguments[2]));
        builder.writeLaunchScript();
        // An annotation processor may have left a thread running.
        System.exit(0);
    }

    private void rejectUnsupportedFrameworks() throws IOException {
        Selection selection = new Selection(settings);
        for (Path source : listJobFiles("fixture-files", ".*\\.(java|groovy)")) {
            for (String[] framework : UNSUPPORTED_FRAMEWORKS) {
                if (Pattern.compile("(?m)^import\\s+" + framework[1]).matcher(readSource(source)).find()
                        && listDeclaredClasses(source).stream().anyMatch(selection::includesClass)) {
                    exitWithError(checkout.relativize(source) + " uses " + framework[0]
                            + ", which is not supported. To run the JUnit tests alone, name it in `exclude_tests`.");
                }
            }
        }
    }

    private void buildSourceRoots(List<Path> libraries, List<String> recipeFlags) throws IOException {
        List<Path> testSources = listJobFiles("fixture-files", ".*\\.java");
        List<Path> sources = listJobFiles("subject-files", ".*\\.java");
        sources.addAll(testSources);
        List<String> flags = new ArrayList<>(Collections.singletonList("-proc:none"));
        flags.addAll(recipeFlags);
        Path output = buildDirectory.resolve("classes");
        recordErrors(compiler.compile(sources, testSources, libraries, output, settings.readFile("encoding"), flags));
        // A package need not match its directory, so classes are matched to sources by file name.
        Set<String> fileNames = testSources.stream().map(path -> path.getFileName().toString()).collect(Collectors.toSet());
        recordCandidates(output, path -> fileNames.contains(path.getFileName().toString().split("[$.]")[0] + ".java"));
        classPath.add(output);
        classPath.addAll(libraries);
    }

    private void buildMavenProject(List<Path> libraries, List<String> recipeFlags) throws IOException {
        MavenBuild build = new MavenBuild(settings, checkout, libraries);
        build.compileModules(compiler, recipeFlags);
        recordErrors(build.errors);
        recordCandidates(build.testOutput, path -> build.isIncluded("", path));
        classPath.addAll(build.testClassPath);
        settings.getList("environment").forEach(variable -> environment.add(build.expandCheckout(variable)));
        settings.getList("jvm_options").forEach(option -> projectOptions.add(build.expandCheckout(option)));
    }

    private void recordErrors(Map<Path, String> errors) throws IOException {
        for (Map.Entry<Path, String> error : errors.entrySet()) {
            for (String className : listDeclaredClasses(error.getKey())) {
                journal.put(Journal.Table.LOAD_ERRORS, className, error.getValue().replace(checkout + "/", ""));
            }
        }
    }

    /** In the order of their tests' IDs. */
    private void recordCandidates(Path output, Predicate<Path> isCandidate) throws IOException {
        List<String> classNames = Compiler.listFiles(output, ".class").stream()
                .map(output::relativize)
                .filter(isCandidate)
                .map(path -> path.toString().replaceAll("\\.class$", "").replace('/', '.'))
                .sorted((first, second) -> (first + "::").compareTo(second + "::"))
                .collect(Collectors.toList());
        if (settings.getValue("reverse_order").equals("true")) {
            Collections.reverse(classNames);
        }
        classNames.forEach(className -> journal.put(Journal.Table.CANDIDATES, className, ""));
    }

    /** Adds JaCoCo's agent, which is the first of `tools`, for the packages that were compiled. */
    private void prepareCoverage(Path runner, List<Path> tools) throws IOException {
        List<String> directories = new ArrayList<>();
        Set<String> patterns = new TreeSet<>();
        for (Path entry : classPath) {
            for (Path file : Compiler.listFiles(entry, ".class")) {
                String name = entry.relativize(file).toString();
                patterns.add(name.replaceFirst("(?<=/)[^/]*$|\\.class$", "*").replace('/', '.'));
            }
            if (Files.isDirectory(entry)) {
                directories.add(entry.toString());
            }
        }
        Files.write(buildDirectory.resolve("class-directories"), directories);
        Files.createFile(buildDirectory.resolve(CoverageLog.FILE_NAME));
        // Relative, because the option cannot hold a path with `=`.
        Path agent = checkout.resolve(settings.getValue("directory")).relativize(tools.get(0));
        projectOptions.add("-javaagent:" + agent + "=output=none,includes=" + String.join(":", patterns));
        List<Path> reporterClassPath = new ArrayList<>(tools.subList(1, tools.size()));
        reporterClassPath.add(buildDirectory.resolve("runner"));
        compiler.compile(Compiler.listFiles(runner.resolve("coverage"), ".java"), Collections.emptyList(),
                reporterClassPath, buildDirectory.resolve("reporter"), "UTF-8", Collections.singletonList("-proc:none"));
    }

    /** Each adapter compiles only against its own framework. */
    private void compileAdapters(Path runner) throws IOException {
        List<Path> sources = Compiler.listFiles(runner, ".java");
        URL[] urls = new URL[classPath.size()];
        for (int index = 0; index < urls.length; index++) {
            urls[index] = classPath.get(index).toUri().toURL();
        }
        Set<Path> directories = new HashSet<>();
        try (URLClassLoader loader = new URLClassLoader(urls, null)) {
            Predicate<String> hasClass = name -> loader.findResource(name.replace('.', '/') + ".class") != null;
            String[][] adapters = {
                {"junit3", "junit.framework.TestCase"},
                {"junit4", "org.junit.runner.Request"},
                {"platform", "org.junit.platform.launcher.Launcher"},
            };
            Arrays.stream(adapters).filter(adapter -> hasClass.test(adapter[1]))
                    .forEach(adapter -> directories.add(runner.resolve(adapter[0])));
            if (hasClass.test("org.junit.jupiter.api.Test") && !(directories.contains(runner.resolve("platform"))
                    && hasClass.test("org.junit.jupiter.engine.JupiterTestEngine"))) {
                exitWithError("JUnit Jupiter tests need junit-jupiter-engine, junit-platform-engine and "
                        + "junit-platform-launcher. Add them to the recipe's `framework`.");
            }
        }
        sources.removeIf(source -> !directories.contains(source.getParent()));
        classPath.add(buildDirectory.resolve("runner"));
        Path output = buildDirectory.resolve("adapters");
        List<String> flags = Collections.singletonList("-proc:none");
        compiler.compile(sources, Collections.emptyList(), classPath, output, "UTF-8", flags);
        classPath.add(output);
    }

    private void writeLaunchScript() throws IOException {
        List<String> command = new ArrayList<>(Collections.singletonList("env"));
        command.addAll(environment);
        Collections.addAll(command, "java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", settings.readFile("heap"), "-ea",
                "-Djava.io.tmpdir=" + System.getenv("TMPDIR"), "-Duser.home=" + System.getenv("HOME"),
                "-Djava.awt.headless=true");
        // The JVM rejects a second collector.
        if (projectOptions.stream().noneMatch(option -> option.matches("-XX:\\+Use\\w+GC"))) {
            command.add("-XX:+UseSerialGC");
        }
        command.addAll(settings.readLines("java-options"));
        command.addAll(projectOptions);
        Collections.addAll(command, "-cp", Compiler.joinPaths(classPath));
        Path directory = Files.createDirectories(checkout.resolve(settings.getValue("directory")));
        String script = "cd " + quoteWord(directory.toString()) + "\nset -- "
                + command.stream().map(ProjectBuilder::quoteWord).collect(Collectors.joining(" ")) + "\n";
        Files.write(buildDirectory.resolve("launch.sh"), script.getBytes(StandardCharsets.UTF_8));
    }

    private List<Path> listJobFiles(String name, String pattern) throws IOException {
        return settings.readLines(name).stream().filter(line -> line.matches(pattern)).map(ProjectBuilder::resolvePath)
                .collect(Collectors.toList());
    }

    private static Set<String> listDeclaredClasses(Path source) throws IOException {
        String text = readSource(source);
        Matcher packageMatch = PACKAGE.matcher(text);
        String prefix = packageMatch.find() ? packageMatch.group(1) + "." : "";
        Set<String> classNames = new HashSet<>();
        classNames.add(prefix + source.getFileName().toString().replaceAll("\\.\\w+$", ""));
        for (Matcher classMatch = TOP_LEVEL_CLASS.matcher(text); classMatch.find(); ) {
            classNames.add(prefix + classMatch.group(1));
        }
        return classNames;
    }

    private static String readSource(Path source) throws IOException {
        return new String(Files.readAllBytes(source), StandardCharsets.UTF_8);
    }

    private static List<Path> resolvePaths(String searchPath) {
        return Arrays.stream(searchPath.split(":")).map(ProjectBuilder::resolvePath).collect(Collectors.toList());
    }

    private static Path resolvePath(String path) {
        return Paths.get(path).toAbsolutePath().normalize();
    }

    private static String quoteWord(String word) {
        return "'" + word.replace("'", "'\\''") + "'";
    }

    private static void exitWithError(String message) {
        System.err.println(message);
        System.exit(1);
    }
}
