package coleman;

import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Performs the recipe's `maven_build`: the compilations in order, with their resources. The last one is the tests'. */
final class MavenBuild {
    final List<Path> testClassPath = new ArrayList<>();
    final Map<Path, String> errors = new LinkedHashMap<>();
    Path testOutput;

    private final Settings settings;
    private final Path checkout;
    private final List<Path> libraries;

    MavenBuild(Settings settings, Path checkout, List<Path> libraries) {
        this.settings = settings;
        this.checkout = checkout;
        this.libraries = libraries;
    }

    void compileModules(Compiler compiler, List<String> recipeFlags) throws IOException {
        List<Path> unlistedLibraries = new ArrayList<>(libraries);
        unlistedLibraries.removeAll(resolveEntries("listed_jars"));
        for (int index = 0; settings.hasKey(index + ".output"); index++) {
            List<Path> sources = new ArrayList<>();
            for (String directory : settings.getList(index + ".sources")) {
                for (Path source : Compiler.listFiles(checkout.resolve(directory), ".java")) {
                    if (isIncluded(index + ".", checkout.resolve(directory).relativize(source))) {
                        sources.add(source);
                    }
                }
            }
            List<String> flags = new ArrayList<>();
            settings.getList(index + ".flags").forEach(flag -> flags.add(expandCheckout(flag)));
            if (!settings.getValue(index + ".processor_path").isEmpty()) {
                Collections.addAll(flags, "-processorpath", Compiler.joinPaths(resolveEntries(index + ".processor_path")));
            }
            flags.addAll(recipeFlags);
            testOutput = checkout.resolve(settings.getValue(index + ".output"));
            testClassPath.clear();
            testClassPath.add(testOutput);
            testClassPath.addAll(resolveEntries(index + ".class_path"));
            testClassPath.addAll(unlistedLibraries);
            String encoding = settings.getValue(index + ".encoding");
            // A sibling module's tests are not run, but its test classes may be on the class path.
            List<Path> testSources = settings.getValue(index + ".tests").equals("true") ? sources : new ArrayList<>();
            errors.clear();
            errors.putAll(compiler.compile(sources, testSources, testClassPath, testOutput, encoding, flags));
            // After javac, which would otherwise look for the processors that this module itself declares.
            for (int resource = 0; settings.hasKey(index + ".resources." + resource + ".directory"); resource++) {
                copyResources(index + ".resources." + resource + ".", testOutput, Charset.forName(encoding));
            }
        }
    }

    String expandCheckout(String text) {
        return text.replace("${checkout}", checkout.toString());
    }

    /** Whether `path` matches the regular expression under the key `includes`, and not that under `excludes`. */
    boolean isIncluded(String keyPrefix, Path path) {
        return path.toString().matches(settings.getValue(keyPrefix + "includes"))
                && !path.toString().matches(settings.getValue(keyPrefix + "excludes"));
    }

    /** An entry is a library's file name, or a path in the checkout. */
    private List<Path> resolveEntries(String key) {
        Set<Path> paths = new LinkedHashSet<>();
        for (String entry : settings.getList(key)) {
            if (entry.contains("/")) {
                paths.add(checkout.resolve(entry).normalize());
            } else {
                libraries.stream().filter(library -> library.endsWith(entry)).forEach(paths::add);
            }
        }
        return new ArrayList<>(paths);
    }

    private void copyResources(String keyPrefix, Path output, Charset encoding) throws IOException {
        Path directory = checkout.resolve(settings.getValue(keyPrefix + "directory"));
        List<String> tokens = settings.getList(keyPrefix + "tokens");
        for (Path source : Compiler.listFiles(directory, "")) {
            if (source.startsWith(output) || !isIncluded(keyPrefix, directory.relativize(source))) {
                continue;
            }
            Path target = output.resolve(settings.getValue(keyPrefix + "target")).resolve(directory.relativize(source));
            Files.createDirectories(target.getParent());
            Files.copy(source, target, StandardCopyOption.REPLACE_EXISTING);
            if (!tokens.isEmpty()) {
                // Latin-1 preserves every byte, so a binary file is not damaged.
                String text = new String(Files.readAllBytes(source), StandardCharsets.ISO_8859_1);
                for (String token : tokens) {
                    byte[] value = expandCheckout(settings.getValue(keyPrefix + "token." + token)).getBytes(encoding);
                    text = text.replace(token, new String(value, StandardCharsets.ISO_8859_1));
                }
                Files.write(target, text.getBytes(StandardCharsets.ISO_8859_1));
            }
        }
    }
}
