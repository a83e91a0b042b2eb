package coleman;

import coleman.Journal.Table;
import java.io.IOException;
import java.io.StringReader;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.UniqueId;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.launcher.EngineFilter;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.LauncherDiscoveryRequest;
import org.junit.platform.launcher.TagFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/**
 * A class under the JUnit Platform's engines, with only the API that Platform 1 and 6 share. A generator is a container
 * that has no children before execution: a parameterized, repeated or factory method, or a parameterized class.
 */
final class PlatformSuite implements Suite {
    private static final String SUITE_ENGINE = "junit-platform-suite";
    private static final Pattern INVOCATION_SEGMENT = Pattern.compile("/\\[([\\w-]+):#(\\d+)]");
    // A generator's size is unknown, so a restarted JVM selects this many of the invocations after the interrupted one.
    private static final int MAX_RESUMED_INVOCATIONS = 10000;
    private static Launcher launcher;

    private final Class<?> testClass;
    private final RunContext context;
    private final Journal journal;
    private final List<TestIdentifier> leaves = new ArrayList<>();
    private final Set<String> memberClasses = new LinkedHashSet<>();

    PlatformSuite(Class<?> testClass, RunContext context) throws IOException {
        this.testClass = testClass;
        this.context = context;
        this.journal = context.journal;
        if (launcher == null) {
            launcher = LauncherFactory.create();
        }
        TestPlan plan = launcher.discover(buildRequest(selectWholeClass(), "junit-vintage"));
        for (TestIdentifier engine : plan.getRoots()) {
            if (!engine.getUniqueId().contains(SUITE_ENGINE)) {
                plan.getChildren(engine).forEach(child -> leaves.addAll(listLeaves(plan, child)));
                continue;
            }
            for (TestIdentifier node : plan.getDescendants(engine)) {
                node.getSource().filter(ClassSource.class::isInstance)
                        .ifPresent(source -> memberClasses.add(((ClassSource) source).getClassName()));
            }
        }
    }

    @Override
    public Collection<String> listTests() {
        return leaves.stream().filter(TestIdentifier::isTest).map(this::getTestId).collect(Collectors.toList());
    }

    @Override
    public Collection<String> listMemberClasses() {
        return memberClasses;
    }

    @Override
    public boolean hasDynamicTests() {
        return leaves.stream().anyMatch(leaf -> !leaf.isTest());
    }

    @Override
    public void runTests(Collection<String> selectedTests, ResultRecorder recorder) throws IOException {
        List<TestIdentifier> remainingLeaves = leaves.stream().filter(this::shouldRun).collect(Collectors.toList());
        List<DiscoverySelector> selectors = new ArrayList<>();
        if (remainingLeaves.size() == leaves.size()) {
            selectors.addAll(selectWholeClass());
        } else {
            listUnfinishedInvocations().forEach(uniqueId -> selectors.add(DiscoverySelectors.selectUniqueId(uniqueId)));
            remainingLeaves.forEach(leaf -> selectors.add(DiscoverySelectors.selectUniqueId(leaf.getUniqueId())));
        }
        if (!selectors.isEmpty()) {
            launcher.execute(buildRequest(selectors, "junit-vintage", SUITE_ENGINE), new Listener(recorder));
        }
    }

    private boolean shouldRun(TestIdentifier leaf) {
        String id = getTestId(leaf);
        if (leaf.isTest()) {
            return context.shouldRun(id);
        }
        String prefix = id.endsWith("::") ? id : id + "[";
        return context.selection.includesPrefix(prefix) && !journal.contains(Table.STARTED_NODES, leaf.getUniqueId())
                && !context.hasVerdict(id + "[1]") && !context.hasVerdict(id);
    }

    /** Returns the unique IDs of the dynamic nodes that follow the one at which the previous JVM ended. */
    private List<String> listUnfinishedInvocations() {
        List<String> uniqueIds = journal.listKeys(Table.DYNAMIC_NODES);
        uniqueIds.removeIf(uniqueId -> !journal.get(Table.DYNAMIC_NODES, uniqueId).equals(testClass.getName())
                || journal.contains(Table.STARTED_NODES, uniqueId)
                || context.hasVerdict(journal.get(Table.TEST_IDS, uniqueId)));
        String lastNode = journal.get(Table.LAST_NODES, testClass.getName());
        for (Matcher segment = INVOCATION_SEGMENT.matcher(lastNode); segment.find(); ) {
            List<String> types = segment.group(1).startsWith("dynamic-")
                    ? Arrays.asList("dynamic-test", "dynamic-container") : Collections.singletonList(segment.group(1));
            int lastIndex = Integer.parseInt(segment.group(2));
            for (int index = lastIndex + 1; index <= lastIndex + MAX_RESUMED_INVOCATIONS; index++) {
                for (String type : types) {
                    uniqueIds.add(lastNode.substring(0, segment.start()) + "/[" + type + ":#" + index + "]");
                }
            }
        }
        return uniqueIds;
    }

    private List<DiscoverySelector> selectWholeClass() {
        return Collections.singletonList(DiscoverySelectors.selectClass(testClass));
    }

    /** The Vintage engine is always excluded, because JUnit3Suite and JUnit4Suite run its tests. */
    private LauncherDiscoveryRequest buildRequest(List<DiscoverySelector> selectors, String... excludedEngines)
            throws IOException {
        LauncherDiscoveryRequestBuilder builder = LauncherDiscoveryRequestBuilder.request().selectors(selectors)
                .filters(EngineFilter.excludeEngines(excludedEngines));
        Properties parameters = new Properties();
        parameters.load(new StringReader(context.settings.getValue("configuration_parameters")));
        // A timeout or a crash can be attributed only if one test runs at a time.
        parameters.setProperty("junit.jupiter.execution.parallel.enabled", "false");
        if (context.isLexicalOrder) {
            parameters.setProperty("junit.jupiter.testmethod.order.default", "org.junit.jupiter.api.MethodOrderer$MethodName");
        }
        parameters.stringPropertyNames().forEach(key -> builder.configurationParameter(key, parameters.getProperty(key)));
        if (!context.settings.getValue("groups").isEmpty()) {
            builder.filters(TagFilter.includeTags(context.settings.getList("groups")));
        }
        if (!context.settings.getValue("excluded_groups").isEmpty()) {
            builder.filters(TagFilter.excludeTags(context.settings.getList("excluded_groups")));
        }
        return builder.build();
    }

    /** Returns `package.Class$Nested::method(ParameterType)[invocation]`. Display names need not be unique or stable. */
    private String getTestId(TestIdentifier node) {
        if (journal.contains(Table.TEST_IDS, node.getUniqueId())) {
            return journal.get(Table.TEST_IDS, node.getUniqueId());
        }
        StringBuilder className = new StringBuilder(testClass.getName());
        StringBuilder name = new StringBuilder();
        StringBuilder indexes = new StringBuilder();
        for (UniqueId.Segment segment : UniqueId.parse(node.getUniqueId()).getSegments()) {
            String type = segment.getType();
            String value = segment.getValue();
            if (value.matches("#\\d+")) {
                indexes.append('[').append(value.substring(1)).append(']');
            } else if (type.startsWith("nested-class")) {
                className.append('$').append(value.replaceAll(".*[$.]", ""));
            } else if (!type.equals("engine") && !type.startsWith("class")) {
                name.append(name.length() == 0 ? "" : "/").append(simplifySignature(value));
            }
        }
        String id = className + "::" + name + indexes;
        return node.isTest() ? journal.assignTestId(node.getUniqueId(), id) : id;
    }

    /** Turns `run(java.lang.String, [I)` into `run(String, int[])`, and `run()` into `run`. */
    private static String simplifySignature(String signature) {
        Matcher match = Pattern.compile("(.*)\\((.*)\\)").matcher(signature);
        if (!match.matches() || match.group(2).isEmpty()) {
            return signature.replaceFirst("\\(\\)$", "");
        }
        List<String> types = new ArrayList<>();
        for (String type : match.group(2).split(", ?")) {
            try {
                types.add(Class.forName(type, false, PlatformSuite.class.getClassLoader()).getSimpleName());
            } catch (ClassNotFoundException primitive) {
                types.add(type);
            }
        }
        return match.group(1) + "(" + String.join(", ", types) + ")";
    }

    private static List<TestIdentifier> listLeaves(TestPlan plan, TestIdentifier node) {
        List<TestIdentifier> found = new ArrayList<>();
        if (node.isTest() || plan.getChildren(node).isEmpty() && node.getParentId().isPresent()) {
            found.add(node);
        }
        plan.getChildren(node).forEach(child -> found.addAll(listLeaves(plan, child)));
        return found;
    }

    private static void collectLifecycleMethods(Class<?> type, Set<Class<?>> visited, Set<String> methodNames) {
        if (type != null && visited.add(type)) {
            for (Method method : type.getDeclaredMethods()) {
                if (Arrays.stream(method.getAnnotations())
                        .anyMatch(annotation -> annotation.annotationType().getSimpleName().matches("(Before|After)Each"))) {
                    methodNames.add(method.getName());
                }
            }
            collectLifecycleMethods(type.getSuperclass(), visited, methodNames);
            Arrays.stream(type.getDeclaredClasses()).forEach(nested -> collectLifecycleMethods(nested, visited, methodNames));
        }
    }

    private final class Listener implements TestExecutionListener {
        private final ResultRecorder recorder;
        private final Set<TestIdentifier> startedNodes = new HashSet<>();
        private final Set<TestIdentifier> generators = new HashSet<>();
        private final Set<String> lifecycleMethods = new HashSet<>();
        private TestPlan plan;

        Listener(ResultRecorder recorder) {
            this.recorder = recorder;
            collectLifecycleMethods(testClass, new HashSet<>(), lifecycleMethods);
        }

        @Override
        public void testPlanExecutionStarted(TestPlan testPlan) {
            plan = testPlan;
        }

        @Override
        public void dynamicTestRegistered(TestIdentifier node) {
            journal.put(Table.DYNAMIC_NODES, node.getUniqueId(), testClass.getName());
            if (node.isTest()) {
                recorder.registerTest(getTestId(node));
            }
            if (node.getUniqueId().matches(".*:#\\d+]")) {
                // Jupiter calls the test class's constructor before it reports the start.
                markStarted(node);
                prepareFirstLeaf(node);
            }
        }

        @Override
        public void executionStarted(TestIdentifier node) {
            markStarted(node);
            if (node.isTest()) {
                recorder.startTest(getTestId(node));
            } else {
                prepareFirstLeaf(node);
            }
        }

        @Override
        public void executionSkipped(TestIdentifier node, String reason) {
            recordUnstartedLeaves(node, "skipped", null);
        }

        @Override
        public void executionFinished(TestIdentifier node, TestExecutionResult result) {
            Throwable thrown = result.getThrowable().orElse(null);
            String outcome = result.getStatus() == TestExecutionResult.Status.ABORTED ? "skipped" : "error";
            boolean succeeded = result.getStatus() == TestExecutionResult.Status.SUCCESSFUL;
            if (node.isTest()) {
                String id = getTestId(node);
                if (!succeeded) {
                    recorder.recordOutcome(id, thrown instanceof AssertionError ? ResultRecorder.classifyAssertion(
                            thrown, id.replaceAll(".*::|[(\\['].*", ""), lifecycleMethods) : outcome, thrown);
                }
                recorder.finishTest(id);
            } else if (!succeeded && generators.contains(node)) {
                recordLeaf(node, outcome, thrown);
            } else if (!succeeded && !recordUnstartedLeaves(node, outcome, thrown) && outcome.equals("error")
                    && !recorder.recordTeardownError(thrown)) {
                recordTest(testClass.getName() + "::<teardown>", outcome, thrown);
            }
        }

        private void markStarted(TestIdentifier node) {
            startedNodes.add(node);
            if (node.getParentId().isPresent() && !node.isTest() && plan.getChildren(node).isEmpty()) {
                generators.add(node);
            } else if (!plan.getChildren(node).isEmpty()) {
                generators.remove(node);
            }
            journal.put(Table.STARTED_NODES, node.getUniqueId(), "");
            if (node.isTest() || generators.contains(node)) {
                journal.put(Table.LAST_NODES, testClass.getName(), node.getUniqueId());
            }
        }

        private void prepareFirstLeaf(TestIdentifier node) {
            listLeaves(plan, node).stream().findFirst()
                    .ifPresent(leaf -> recorder.prepareTest(leaf.isTest() ? getTestId(leaf) : getNextInvocationId(leaf)));
        }

        /** A generator's failure is the result of the invocation that it did not generate, so that it can be paired. */
        private String getNextInvocationId(TestIdentifier generator) {
            String id = getTestId(generator);
            int index = plan.getChildren(generator).size() + 1;
            while (context.selection.includesTest(id + "[" + index + "]") && !recorder.isPending(id + "[" + index + "]")) {
                index++;
            }
            return id + "[" + index + "]";
        }

        /** Returns false if there is no such leaf. */
        private boolean recordUnstartedLeaves(TestIdentifier node, String outcome, Throwable thrown) {
            List<TestIdentifier> unstarted = listLeaves(plan, node);
            unstarted.removeIf(leaf -> !startedNodes.add(leaf) && !leaf.equals(node));
            unstarted.forEach(leaf -> recordLeaf(leaf, outcome, thrown));
            return !unstarted.isEmpty();
        }

        private void recordLeaf(TestIdentifier leaf, String outcome, Throwable thrown) {
            boolean isInvocation = !leaf.isTest() && outcome.equals("error");
            recordTest(isInvocation ? getNextInvocationId(leaf) : getTestId(leaf), outcome, thrown);
        }

        private void recordTest(String id, String outcome, Throwable thrown) {
            recorder.recordOutcome(id, outcome, thrown);
            recorder.finishTest(id);
        }
    }
}
