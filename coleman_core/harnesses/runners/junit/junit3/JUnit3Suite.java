package coleman;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import junit.extensions.TestDecorator;
import junit.framework.AssertionFailedError;
import junit.framework.Test;
import junit.framework.TestCase;
import junit.framework.TestListener;
import junit.framework.TestResult;
import junit.framework.TestSuite;

/** A subclass of TestCase. Of its suite(), only its own tests count, so an aggregator repeats nothing. */
final class JUnit3Suite implements Suite {
    private static final Set<String> LIFECYCLE_METHODS = new HashSet<>(Arrays.asList("setUp", "tearDown"));

    private final Class<?> testClass;
    private final RunContext context;
    private final Map<Test, String> testIds = new IdentityHashMap<>();
    private final Map<String, String> methodNames = new LinkedHashMap<>();
    private final Set<String> memberClasses = new LinkedHashSet<>();
    private Test suite;
    private Throwable suiteError;

    JUnit3Suite(Class<?> testClass, RunContext context) {
        this.testClass = testClass;
        this.context = context;
        // Suites keep nested TestCases as helpers, some of which are meant to fail. No JUnit 3 test is in a group.
        if (testClass.isMemberClass() || !Modifier.isPublic(testClass.getModifiers())
                || !context.settings.getValue("groups").isEmpty()) {
            return;
        }
        boolean isTestCase = TestCase.class.isAssignableFrom(testClass);
        try {
            for (Method method : isTestCase || context.settings.isMavenBuild() ? testClass.getMethods() : new Method[0]) {
                if (method.getName().equals("suite") && Modifier.isStatic(method.getModifiers())
                        && method.getParameterCount() == 0 && Test.class.isAssignableFrom(method.getReturnType())) {
                    suite = (Test) method.invoke(null);
                    collectTests(suite);
                }
            }
        } catch (Throwable thrown) {
            suiteError = thrown;
        }
        if (isTestCase && methodNames.isEmpty()) {
            suite = null;
            for (Method method : testClass.getMethods()) {
                String name = method.getName();
                if (name.startsWith("test") && method.getParameterCount() == 0 && method.getReturnType() == void.class) {
                    methodNames.put(testClass.getName() + "::" + name, name);
                }
            }
        }
    }

    @Override
    public Collection<String> listTests() {
        return methodNames.keySet();
    }

    @Override
    public Collection<String> listMemberClasses() {
        return memberClasses;
    }

    @Override
    public void runTests(Collection<String> selectedTests, ResultRecorder recorder) throws Throwable {
        if (suiteError != null) {
            throw suiteError;
        }
        TestResult result = new TestResult();
        result.addListener(new Listener(recorder));
        if (suite != null) {
            filterTests(suite, selectedTests).run(result);
            return;
        }
        Set<String> remainingTests = new LinkedHashSet<>(selectedTests);
        if (!context.isLexicalOrder) {
            for (Object test : Collections.list(new TestSuite(testClass.asSubclass(TestCase.class)).tests())) {
                String id = test.getClass() == testClass ? testClass.getName() + "::" + ((TestCase) test).getName() : "";
                if (remainingTests.remove(id)) {
                    runTest((Test) test, id, result);
                }
            }
        }
        for (String id : remainingTests) {
            recorder.prepareTest(id);
            // For a constructor that throws, JUnit returns a placeholder test, which Listener reports as an error.
            runTest(TestSuite.createTest(testClass, methodNames.get(id)), id, result);
        }
    }

    private void runTest(Test test, String id, TestResult result) {
        testIds.put(test, id);
        test.run(result);
        testIds.remove(test);
    }

    private void collectTests(Test test) throws ReflectiveOperationException {
        if (test instanceof TestSuite) {
            for (int index = 0; index < ((TestSuite) test).testCount(); index++) {
                collectTests(((TestSuite) test).testAt(index));
            }
        } else if (test instanceof TestDecorator) {
            collectTests(((TestDecorator) test).getTest());
        } else if (test.getClass().getName().equals("junit.framework.JUnit4TestAdapter")) {
            memberClasses.add(((Class<?>) test.getClass().getMethod("getTestClass").invoke(test)).getName());
        } else if (test.getClass() != testClass) {
            memberClasses.add(test.getClass().getName());
        } else if (test instanceof TestCase && !testIds.containsKey(test)) {
            String methodName = ((TestCase) test).getName();
            String key = "junit3 " + testClass.getName() + " " + testIds.size();
            testIds.put(test, context.journal.assignTestId(key, testClass.getName() + "::" + methodName));
            methodNames.put(testIds.get(test), methodName);
        }
    }

    /** Returns the selected tests inside the decorators that they had, or null if there are none. */
    private Test filterTests(Test test, Collection<String> selectedTests) throws ReflectiveOperationException {
        if (test instanceof TestDecorator) {
            Test decorated = filterTests(((TestDecorator) test).getTest(), selectedTests);
            Field field = TestDecorator.class.getDeclaredField("fTest");
            field.setAccessible(true);
            field.set(test, decorated);
            return decorated == null ? null : test;
        }
        if (!(test instanceof TestSuite)) {
            return selectedTests.contains(testIds.get(test)) ? test : null;
        }
        List<Test> children = new ArrayList<>();
        for (int index = 0; index < ((TestSuite) test).testCount(); index++) {
            children.add(filterTests(((TestSuite) test).testAt(index), selectedTests));
        }
        children.removeIf(child -> child == null);
        if (context.isLexicalOrder) {
            children.sort(Comparator.comparing(child -> testIds.getOrDefault(child, "")));
        }
        TestSuite filtered = new TestSuite();
        children.forEach(filtered::addTest);
        return children.isEmpty() ? null : filtered;
    }

    private final class Listener implements TestListener {
        private final ResultRecorder recorder;

        Listener(ResultRecorder recorder) {
            this.recorder = recorder;
        }

        @Override
        public void startTest(Test test) {
            recorder.startTest(testIds.get(test));
        }

        @Override
        public void endTest(Test test) {
            recorder.finishTest(testIds.get(test));
        }

        @Override
        public void addFailure(Test test, AssertionFailedError thrown) {
            if (test.getClass() == testClass) {
                String outcome = ResultRecorder.classifyAssertion(thrown, ((TestCase) test).getName(), LIFECYCLE_METHODS);
                recorder.recordOutcome(testIds.get(test), outcome, thrown);
            } else {
                addError(test, thrown);
            }
        }

        @Override
        public void addError(Test test, Throwable thrown) {
            if (testIds.containsKey(test)) {
                recorder.recordOutcome(testIds.get(test), "error", thrown);
            } else {
                recorder.recordClassOutcome("error", thrown);
            }
        }
    }
}
