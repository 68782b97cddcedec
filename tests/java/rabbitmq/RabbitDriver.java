import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** The other half of harness/clients/process.py, for RabbitMQ's Java client. */
public final class RabbitDriver {
    private static final Gson GSON = new Gson();

    /** Publishing channels and receivers, by the id of the request that made them. */
    private final Map<Integer, Object> targets = new ConcurrentHashMap<>();

    private record Receiver(Channel channel, String tag, BlockingQueue<Delivery> inbox) {
    }

    private static Channel connect(JsonObject request) throws IOException, TimeoutException {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost(request.get("host").getAsString());
        factory.setPort(request.get("port").getAsInt());
        factory.setUsername(RabbitMessages.text(request, "user", "guest"));
        factory.setPassword(RabbitMessages.text(request, "password", "guest"));
        factory.setAutomaticRecoveryEnabled(false);
        factory.setHandshakeTimeout(120_000);
        Channel channel = factory.newConnection().createChannel();
        channel.confirmSelect();
        return channel;
    }

    private static Receiver consume(Connection connection, JsonObject request) throws IOException {
        BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
        Channel channel = connection.createChannel();
        channel.basicQos(request.get("prefetch").getAsInt());
        String queue = request.get("queue").getAsString();
        return new Receiver(channel, channel.basicConsume(queue, (tag, next) -> inbox.add(next), tag -> { }), inbox);
    }

    private Object keep(JsonObject request, Object target) {
        targets.put(request.get("id").getAsInt(), target);
        return request.get("id");
    }

    private Object onConnection(String op, Channel publisher, JsonObject request)
            throws IOException, InterruptedException {
        switch (op) {
            case "send" -> {
                JsonObject message = request.getAsJsonObject("message");
                publisher.basicPublish("", request.get("queue").getAsString(), RabbitMessages.properties(message),
                    RabbitMessages.body(message));
                publisher.waitForConfirmsOrDie();
            }
            case "consume" -> {
                return keep(request, consume(publisher.getConnection(), request));
            }
            default -> publisher.getConnection().close();
        }
        return null;
    }

    private static Object onReceiver(String op, Receiver receiver, JsonObject request)
            throws IOException, InterruptedException, TimeoutException {
        Channel channel = receiver.channel();
        switch (op) {
            case "receive" -> {
                Delivery next = receiver.inbox().poll(request.get("timeout_ms").getAsLong(), TimeUnit.MILLISECONDS);
                return next == null ? null : RabbitMessages.toJson(next);
            }
            case "settle" -> {
                long tag = request.get("handle").getAsLong();
                String outcome = request.get("outcome").getAsString();
                if (outcome.equals("ack")) {
                    channel.basicAck(tag, false);
                } else {
                    channel.basicNack(tag, false, outcome.equals("fail"));
                }
            }
            default -> {
                channel.basicCancel(receiver.tag());
                channel.basicNack(0, true, true);
                channel.close();
            }
        }
        return null;
    }

    private Object perform(JsonObject request) throws IOException, InterruptedException, TimeoutException {
        String op = request.get("op").getAsString();
        if (op.equals("connect")) {
            return keep(request, connect(request));
        }
        int id = request.get("target").getAsInt();
        Object target = op.equals("close") ? targets.remove(id) : targets.get(id);
        return target instanceof Receiver receiver ? onReceiver(op, receiver, request)
            : onConnection(op, (Channel) target, request);
    }

    private String answer(JsonObject request) {
        JsonObject reply = new JsonObject();
        reply.add("id", request.get("id"));
        try {
            reply.add("result", GSON.toJsonTree(perform(request)));
        } catch (IOException | InterruptedException | TimeoutException | RuntimeException e) {
            reply.addProperty("error", e.getCause() == null ? e.toString() : e + ": " + e.getCause());
        }
        return GSON.toJson(reply);
    }

    public static void main(String[] arguments) throws IOException {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        RabbitDriver driver = new RabbitDriver();
        ExecutorService pool = Executors.newCachedThreadPool();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            JsonObject request = GSON.fromJson(line, JsonObject.class);
            pool.execute(() -> replies.println(driver.answer(request)));
        }
        Runtime.getRuntime().halt(0);
    }
}
