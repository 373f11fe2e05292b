package scenarios;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.regex.Pattern;
import org.junit.Test;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.Result;
import org.junit.runner.notification.Failure;

/**
 * Runs the scenarios of the classes that the arguments name, and prints a line for each. If the variable
 * MOORING_SCENARIOS is set, only those run whose "Class.method" has a match for that regular expression.
 */
public final class Main {
    /** Scenarios mostly wait, and each has destinations of its own, so several run at once. */
    private static final int AT_ONCE = 4;

    /** A scenario is skipped only on ActiveMQ, when it is about a limit or a grant that only Mooring has. */
    private enum Verdict { PASS, SKIP, FAIL }

    private Main() {
    }

    public static void main(String[] classNames) throws Exception {
        // Some listeners fail on purpose, and the client would log each failure with its stack.
        System.setProperty("org.slf4j.simpleLogger.log.org.apache.activemq.ActiveMQMessageConsumer", "off");
        Pattern chosen = Pattern.compile(System.getenv().getOrDefault("MOORING_SCENARIOS", ""));
        List<Callable<Verdict>> scenarios = new ArrayList<>();
        for (String className : classNames) {
            Class<?> subject = Class.forName("scenarios." + className);
            for (String method : scenariosOf(subject)) {
                if (chosen.matcher(className + "." + method).find()) {
                    scenarios.add(() -> run(subject, method));
                }
            }
        }

        Map<Verdict, Integer> counts = new EnumMap<>(Verdict.class);
        for (Future<Verdict> verdict : Executors.newFixedThreadPool(AT_ONCE).invokeAll(scenarios)) {
            counts.merge(verdict.get(), 1, Integer::sum);
        }
        System.out.printf("%d scenarios: %s%n", scenarios.size(), counts);
        System.exit(counts.containsKey(Verdict.FAIL) ? 1 : 0);
    }

    private static List<String> scenariosOf(Class<?> subject) {
        return Arrays.stream(subject.getMethods())
                .filter(method -> method.isAnnotationPresent(Test.class))
                .map(method -> method.getName())
                .sorted()
                .toList();
    }

    private static Verdict run(Class<?> subject, String method) {
        Result result = new JUnitCore().run(Request.method(subject, method));
        Verdict verdict = Verdict.PASS;
        if (!result.wasSuccessful()) {
            verdict = Verdict.FAIL;
        } else if (result.getAssumptionFailureCount() > 0) {
            verdict = Verdict.SKIP;
        }
        StringBuilder report = new StringBuilder();
        report.append(String.format("%s %s.%s (%d ms)%n", verdict, subject.getSimpleName(), method, result.getRunTime()));
        for (Failure failure : result.getFailures()) {
            report.append(failure.getTrimmedTrace().indent(8));
        }
        System.out.print(report);
        return verdict;
    }
}
