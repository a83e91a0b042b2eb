import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.maven.model.Dependency;
import org.apache.maven.model.Model;
import org.apache.maven.model.building.ModelBuildingRequest;
import org.apache.maven.model.io.xpp3.MavenXpp3Writer;
import org.apache.maven.project.DefaultDependencyResolutionRequest;
import org.apache.maven.project.DefaultProjectBuildingRequest;
import org.apache.maven.project.MavenProject;
import org.apache.maven.project.ProjectBuilder;
import org.apache.maven.project.ProjectDependenciesResolver;
import org.apache.maven.repository.internal.MavenRepositorySystemUtils;
import org.codehaus.plexus.DefaultContainerConfiguration;
import org.codehaus.plexus.DefaultPlexusContainer;
import org.codehaus.plexus.PlexusConstants;
import org.eclipse.aether.DefaultRepositorySystemSession;
import org.eclipse.aether.RepositorySystem;
import org.eclipse.aether.artifact.Artifact;
import org.eclipse.aether.graph.DependencyNode;
import org.eclipse.aether.repository.LocalRepository;
import org.eclipse.aether.repository.WorkspaceReader;
import org.eclipse.aether.repository.WorkspaceRepository;
import org.eclipse.aether.util.repository.SimpleArtifactDescriptorPolicy;

/**
 * Builds effective POMs and dependency graphs with Maven's libraries, for maven_resolver.py. The session is offline, and
 * has no plug-in processing, so no extension is loaded. Each POM is requested from the parent process.
 *
 * <p>Arguments: a directory for temporary files. Requests and responses are lines of tab-separated fields.
 */
public final class MavenModelServer implements WorkspaceReader {
    private final BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private final PrintStream output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    private final WorkspaceRepository repository = new WorkspaceRepository();
    private final Map<String, MavenProject> modules = new HashMap<>();
    private final Map<String, File> effectivePoms = new HashMap<>();
    private final DefaultPlexusContainer container;
    private final Path directory;
    private DefaultRepositorySystemSession session;

    private MavenModelServer(Path directory) throws Exception {
        this.directory = directory;
        container = new DefaultPlexusContainer(new DefaultContainerConfiguration()
                .setClassPathScanning(PlexusConstants.SCANNING_INDEX)
                .setAutoWiring(true));
    }

    public static void main(String[] arguments) throws Exception {
        var server = new MavenModelServer(Path.of(arguments[0]));
        System.setOut(System.err);
        for (String line; (line = server.input.readLine()) != null; ) {
            String[] fields = line.split("\t");
            try {
                switch (fields[0]) {
                    case "load" -> server.loadModules(new File(fields[1]), fields[2]);
                    case "collect" -> server.collectDependencies(server.modules.get(fields[1]));
                    default -> server.collectDependencies(createProject(List.of(fields).subList(1, fields.length)));
                }
                server.writeLine("done");
            } catch (Exception exception) {
                server.writeLine("error", String.valueOf(exception.getMessage()).replaceAll("\\s+", " "));
            }
        }
    }

    private void loadModules(File rootPom, String javaVersion) throws Exception {
        // Neither the environment nor this JVM's properties, which a POM could copy into the recipe.
        var properties = new Properties();
        properties.putAll(Map.of("java.version", javaVersion, "os.name", "Linux", "os.arch", System.getProperty("os.arch")));
        session = MavenRepositorySystemUtils.newSession();
        session.setOffline(true).setWorkspaceReader(this).setSystemProperties(properties);
        // By default, Maven ignores a missing POM, and so drops its dependencies.
        session.setArtifactDescriptorPolicy(new SimpleArtifactDescriptorPolicy(false, true));
        session.setLocalRepositoryManager(container.lookup(RepositorySystem.class)
                .newLocalRepositoryManager(session, new LocalRepository(directory.resolve("repository").toFile())));
        var request = new DefaultProjectBuildingRequest().setRepositorySession(session);
        request.setProcessPlugins(false).setSystemProperties(properties);
        request.setValidationLevel(ModelBuildingRequest.VALIDATION_LEVEL_MINIMAL);
        modules.clear();
        effectivePoms.clear();
        for (var result : container.lookup(ProjectBuilder.class).build(List.of(rootPom), true, request)) {
            MavenProject project = result.getProject();
            Model model = project.getModel().clone();
            model.setParent(null);
            model.setProfiles(null);
            Path path = Files.createTempFile(directory, "effective", ".xml");
            model.setModelEncoding("UTF-8");
            try (var writer = Files.newBufferedWriter(path)) {
                new MavenXpp3Writer().write(writer, model);
            }
            String key = String.join(":", project.getGroupId(), project.getArtifactId(), project.getVersion());
            modules.put(key, project);
            effectivePoms.put(key, path.toFile());
            writeLine("row", key, project.getBasedir().toString(), path.toString());
        }
    }

    private static MavenProject createProject(List<String> coordinates) {
        var project = new MavenProject();
        for (String coordinate : coordinates) {
            String[] parts = coordinate.split(":");
            var dependency = new Dependency();
            dependency.setGroupId(parts[0]);
            dependency.setArtifactId(parts[1]);
            dependency.setVersion(parts[2]);
            dependency.setScope("compile");
            project.getDependencies().add(dependency);
        }
        return project;
    }

    private void collectDependencies(MavenProject project) throws Exception {
        var request = new DefaultDependencyResolutionRequest(project, session).setResolutionFilter((node, parents) -> false);
        writeChildren(container.lookup(ProjectDependenciesResolver.class).resolve(request).getDependencyGraph());
    }

    /** Preorder is the order of Maven's class path. */
    private void writeChildren(DependencyNode parent) {
        for (DependencyNode node : parent.getChildren()) {
            Artifact artifact = node.getArtifact();
            writeLine("row", formatKey(artifact), artifact.getClassifier(), artifact.getExtension(),
                    node.getDependency().getScope(), artifact.getProperty("localPath", ""));
            writeChildren(node);
        }
    }

    @Override
    public WorkspaceRepository getRepository() {
        return repository;
    }

    @Override
    public File findArtifact(Artifact artifact) {
        if (!artifact.getExtension().equals("pom")) {
            return null;
        }
        File effectivePom = effectivePoms.get(formatKey(artifact));
        return effectivePom != null ? effectivePom : new File(requestFromParent("pom", formatKey(artifact)));
    }

    @Override
    public List<String> findVersions(Artifact artifact) {
        // Maven also calls this for a single version, for which no listing is needed.
        if (!artifact.getVersion().matches("[\\[(].*")) {
            return List.of(artifact.getVersion());
        }
        return new ArrayList<>(List.of(requestFromParent("versions", formatKey(artifact)).split("\t")));
    }

    private static String formatKey(Artifact artifact) {
        return String.join(":", artifact.getGroupId(), artifact.getArtifactId(), artifact.getVersion());
    }

    private synchronized String requestFromParent(String kind, String key) {
        writeLine(kind, key);
        try {
            return input.readLine();
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    private void writeLine(String... fields) {
        output.println(String.join("\t", fields));
    }
}
