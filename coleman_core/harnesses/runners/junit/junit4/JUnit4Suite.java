package coleman;

import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;
import org.junit.internal.runners.ErrorReportingRunner;
import org.junit.runner.Description;
import org.junit.runner.Request;
import org.junit.runner.RunWith;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.manipulation.Sorter;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;
import org.junit.runner.notification.RunNotifier;

/** A class with JUnit 4's annotations. Only its own tests count, so an aggregator repeats nothing. */
final class JUnit4Suite implements Suite {
    private final Class<?> testClass;
    private final RunContext context;
    // Parameters with equal string forms give several tests one description.
    private final Map<Description, List<String>> testIds = new HashMap<>();
    private final Set<String> tests = new LinkedHashSet<>();
    private final Set<String> memberClasses = new LinkedHashSet<>();
    private final Set<String> lifecycleMethods = new HashSet<>();
    private org.junit.runner.Runner runner;
    private int describedCount;

    JUnit4Suite(Class<?> testClass, RunContext context) throws ReflectiveOperationException {
        this.testClass = testClass;
        this.context = context;
        Set<String> annotatedTests = new TreeSet<>();
        for (Method method : testClass.getMethods()) {
            if (method.isAnnotationPresent(Before.class) || method.isAnnotationPresent(After.class)) {
                lifecycleMethods.add(method.getName());
            } else if (method.isAnnotationPresent(Test.class) && isInGroups(Arrays.asList(method.getAnnotations()))) {
                annotatedTests.add(testClass.getName() + "::" + method.getName());
            }
        }
        RunWith runWith = testClass.getAnnotation(RunWith.class);
        // PlatformSuite runs the tests of a class that has the Platform's runner.
        if (runWith == null ? !annotatedTests.isEmpty() : !runWith.value().getName().startsWith("org.junit.platform.")) {
            runner = Request.aClass(testClass).getRunner();
            if (!(runner instanceof ErrorReportingRunner)) {
                collectTests(runner.getDescription());
            }
            // A class that is ignored, or that JUnit rejects, describes no tests, but they still get verdicts.
            if (describedCount == 0) {
                tests.addAll(annotatedTests);
            }
        }
    }

    @Override
    public Collection<String> listTests() {
        return tests;
    }

    @Override
    public Collection<String> listMemberClasses() {
        return memberClasses;
    }

    @Override
    public void runTests(Collection<String> selectedTests, ResultRecorder recorder) throws Throwable {
        if (!testIds.isEmpty()) {
            new SelectionFilter(selectedTests).apply(runner);
            if (context.isLexicalOrder) {
                new Sorter(Comparator.comparing(test -> getTestIds(test).get(0))).apply(runner);
            }
        }
        RunNotifier notifier = new RunNotifier();
        notifier.addListener(new Listener(recorder));
        runner.run(notifier);
    }

    private void collectTests(Description description) throws ReflectiveOperationException {
        for (Description child : description.getChildren()) {
            collectTests(child);
        }
        if (description.getMethodName() == null) {
            return;
        }
        if (!testClass.getName().equals(description.getClassName())) {
            Optional.ofNullable(description.getTestClass()).map(Class::getName).ifPresent(memberClasses::add);
            return;
        }
        String key = "junit4 " + testClass.getName() + " " + describedCount++;
        if (isInGroups(description.getAnnotations())) {
            String id = context.journal.assignTestId(key, testClass.getName() + "::" + description.getMethodName());
            testIds.computeIfAbsent(description, test -> new ArrayList<>()).add(id);
            tests.add(id);
        }
    }

    /** Applies Surefire's groups to the categories of a method and its class. JUnit 4.7 has no Category to import. */
    private boolean isInGroups(Collection<Annotation> methodAnnotations) throws ReflectiveOperationException {
        List<Annotation> annotations = new ArrayList<>(methodAnnotations);
        Collections.addAll(annotations, testClass.getAnnotations());
        List<Class<?>> categories = new ArrayList<>();
        for (Annotation annotation : annotations) {
            if (annotation.annotationType().getName().equals("org.junit.experimental.categories.Category")) {
                Collections.addAll(categories, (Class<?>[]) annotation.annotationType().getMethod("value").invoke(annotation));
            }
        }
        List<String> groups = context.settings.getList("groups");
        List<String> excludedGroups = context.settings.getList("excluded_groups");
        return (groups.isEmpty() || categories.stream().anyMatch(category -> isSubtypeOfAny(category, groups)))
                && categories.stream().noneMatch(category -> isSubtypeOfAny(category, excludedGroups));
    }

    private static boolean isSubtypeOfAny(Class<?> type, List<String> typeNames) {
        return type != null && (typeNames.contains(type.getName()) || isSubtypeOfAny(type.getSuperclass(), typeNames)
                || Arrays.stream(type.getInterfaces()).anyMatch(parent -> isSubtypeOfAny(parent, typeNames)));
    }

    private List<String> getTestIds(Description test) {
        return testIds.getOrDefault(test, Collections.singletonList(""));
    }

    private final class SelectionFilter extends Filter {
        private final Collection<String> selectedTests;

        SelectionFilter(Collection<String> selectedTests) {
            this.selectedTests = selectedTests;
        }

        @Override
        public boolean shouldRun(Description test) {
            return getTestIds(test).stream().anyMatch(selectedTests::contains)
                    || test.getChildren().stream().anyMatch(this::shouldRun);
        }

        @Override
        public String describe() {
            return "the tests of " + testClass.getName();
        }
    }

    private final class Listener extends RunListener {
        private final ResultRecorder recorder;
        private final Map<Description, Integer> startCounts = new HashMap<>();

        Listener(ResultRecorder recorder) {
            this.recorder = recorder;
        }

        @Override
        public void testStarted(Description test) {
            startCounts.merge(test, 1, Integer::sum);
            findCurrentId(test).ifPresent(recorder::startTest);
        }

        @Override
        public void testFinished(Description test) {
            findCurrentId(test).ifPresent(recorder::finishTest);
        }

        @Override
        public void testIgnored(Description test) {
            startCounts.merge(test, 1, Integer::sum);
            recordOutcome(test, "skipped", null);
        }

        @Override
        public void testAssumptionFailure(Failure failure) {
            recordOutcome(failure.getDescription(), "skipped", failure.getException());
        }

        @Override
        public void testFailure(Failure failure) {
            Description test = failure.getDescription();
            Throwable thrown = failure.getException();
            boolean isAssertion = testIds.containsKey(test) && thrown instanceof AssertionError;
            String methodName = String.valueOf(test.getMethodName()).split("\\[")[0];
            recordOutcome(test, isAssertion ? ResultRecorder.classifyAssertion(thrown, methodName, lifecycleMethods)
                    : "error", thrown);
        }

        private void recordOutcome(Description test, String outcome, Throwable thrown) {
            if (testIds.containsKey(test)) {
                findCurrentId(test).ifPresent(id -> recorder.recordOutcome(id, outcome, thrown));
            } else {
                recorder.recordClassOutcome(outcome, thrown);
            }
        }

        private Optional<String> findCurrentId(Description test) {
            List<String> ids = getTestIds(test);
            int index = Math.min(startCounts.getOrDefault(test, 1), ids.size()) - 1;
            return Optional.of(ids.get(index)).filter(tests::contains);
        }
    }
}
