import com.google.gson.JsonObject;
import jakarta.jms.ConnectionFactory;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * Runs cases side by side and prints a JSON line for each. Arguments: a ConnectionFactory class whose
 * constructor takes a URL, the URL, and the cases as Class.method.
 */
public final class JmsSuite {
    private static final int THREADS = 6;
    private static final int CASE_LIMIT_S = 180;

    private JmsSuite() {
    }

    private static void run(String factoryClass, String url, String name) throws Exception {
        String[] parts = name.split("\\.");
        Class<?> group = Class.forName(parts[0]);
        Method method = group.getDeclaredMethod(parts[1]);
        Cases cases = (Cases) group.getDeclaredConstructor().newInstance();
        cases.url = url;
        cases.factory = (ConnectionFactory) Class.forName(factoryClass).getConstructor(String.class).newInstance(url);
        try {
            method.invoke(cases);
        } finally {
            cases.closeAll();
        }
    }

    private static String failureOf(Future<?> result) throws InterruptedException {
        try {
            result.get(CASE_LIMIT_S, TimeUnit.SECONDS);
            return null;
        } catch (ExecutionException | TimeoutException e) {
            Throwable cause = e;
            while (cause instanceof ExecutionException || cause instanceof InvocationTargetException) {
                cause = cause.getCause();
            }
            StringWriter trace = new StringWriter();
            cause.printStackTrace(new PrintWriter(trace));
            return trace.toString();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        PrintStream report = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        ExecutorService pool = Executors.newFixedThreadPool(THREADS);
        Map<String, Future<?>> results = new LinkedHashMap<>();
        for (String name : List.of(arguments).subList(2, arguments.length)) {
            results.put(name, pool.submit(() -> {
                run(arguments[0], arguments[1], name);
                return null;
            }));
        }
        for (Map.Entry<String, Future<?>> result : results.entrySet()) {
            JsonObject line = new JsonObject();
            line.addProperty("name", result.getKey());
            line.addProperty("failure", failureOf(result.getValue()));
            report.println(line);
        }
        Runtime.getRuntime().halt(0);
    }
}
