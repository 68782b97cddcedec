import com.google.gson.Gson;
import com.google.gson.JsonObject;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** The Java half of harness/clients/process.py, for the JmsProvider that its argument names. */
public final class JmsDriver {
    private static final Gson GSON = new Gson();

    private final JmsProvider provider;
    private final PrintStream replies;
    /** Clients and consumers, by the id of the request that made them. */
    private final Map<Integer, Target> targets = new ConcurrentHashMap<>();

    private interface Target {
        void close() throws JMSException;
    }

    /** Libraries set the prefetch on the factory, so each consumer gets a JMS connection of its own. */
    private final class Client implements Target {
        private final JsonObject login;
        private final List<Connection> connections = new ArrayList<>();
        private final List<Integer> receivers = new ArrayList<>();
        private final Session session;

        Client(JsonObject login) throws JMSException {
            this.login = login;
            session = connect(1).createSession(false, Session.AUTO_ACKNOWLEDGE);
        }

        Connection connect(int prefetch) throws JMSException {
            Connection connection = provider
                .factory(JmsMessages.text(login, "host"), login.get("port").getAsInt(), prefetch)
                .createConnection(JmsMessages.text(login, "user"), JmsMessages.text(login, "password"));
            connections.add(connection);
            connection.start();
            return connection;
        }

        String send(String queue, JsonObject json) throws JMSException {
            Message message = JmsMessages.fromJson(session, json);
            int mode = json.get("durable").getAsBoolean() ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT;
            long expires = json.get("expires_ms").getAsLong();
            try (MessageProducer producer = session.createProducer(session.createQueue(queue))) {
                long timeToLive = expires == 0 ? 0 : Math.max(expires - System.currentTimeMillis(), 1);
                producer.send(message, mode, json.get("priority").getAsInt(), timeToLive);
            }
            return message.getJMSMessageID();
        }

        @Override
        public void close() throws JMSException {
            // A receiver that was never closed would keep its connection, which takes a megabyte in Qpid JMS.
            receivers.forEach(targets::remove);
            JMSException failure = null;
            for (Connection connection : connections) {
                try {
                    connection.close();
                } catch (JMSException e) {
                    failure = e;
                }
            }
            if (failure != null) {
                throw failure;
            }
        }
    }

    private final class Receiver implements Target {
        private final Session session;
        private final MessageConsumer consumer;
        private final List<Message> received = new ArrayList<>();

        Receiver(Connection connection, String queue) throws JMSException {
            int mode = provider.sessionMode();
            session = connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
            consumer = session.createConsumer(session.createQueue(queue));
        }

        JsonObject receive(long timeoutMs) throws JMSException {
            Message message = consumer.receive(timeoutMs);
            if (message == null) {
                return null;
            }
            JsonObject delivery = new JsonObject();
            delivery.add("message", JmsMessages.toJson(message, provider));
            delivery.addProperty("deliveries", message.getIntProperty("JMSXDeliveryCount"));
            delivery.addProperty("handle", received.size());
            received.add(message);
            return delivery;
        }

        void settle(int handle, String outcome, String reason) throws JMSException {
            provider.settle(session, received.set(handle, null), outcome, reason);
        }

        @Override
        public void close() throws JMSException {
            consumer.close();
            session.close();
        }
    }

    private JmsDriver(JmsProvider provider, PrintStream replies) {
        this.provider = provider;
        this.replies = replies;
    }

    private int keep(JsonObject request, Target target) {
        int id = request.get("id").getAsInt();
        targets.put(id, target);
        return id;
    }

    private Object perform(JsonObject request) throws JMSException {
        String op = JmsMessages.text(request, "op");
        if (op.equals("connect")) {
            return keep(request, new Client(request));
        }
        int id = request.get("target").getAsInt();
        Target target = targets.get(id);
        String queue = JmsMessages.text(request, "queue");
        switch (op) {
            case "send":
                return ((Client) target).send(queue, request.getAsJsonObject("message"));
            case "consume":
                Connection connection = ((Client) target).connect(request.get("prefetch").getAsInt());
                ((Client) target).receivers.add(request.get("id").getAsInt());
                return keep(request, new Receiver(connection, queue));
            case "receive":
                return ((Receiver) target).receive(request.get("timeout_ms").getAsLong());
            case "settle":
                ((Receiver) target).settle(request.get("handle").getAsInt(),
                    JmsMessages.text(request, "outcome"), JmsMessages.text(request, "reason"));
                return null;
            case "close":
                if (targets.remove(id) != null) {
                    target.close();
                }
                return null;
            default:
                throw new IllegalArgumentException("unknown request " + op);
        }
    }

    private void answer(JsonObject request) {
        JsonObject reply = new JsonObject();
        reply.add("id", request.get("id"));
        try {
            reply.add("result", GSON.toJsonTree(perform(request)));
        } catch (JMSException | RuntimeException | LinkageError e) {
            reply.addProperty("error", e.getCause() == null ? e.toString() : e + ": " + e.getCause());
        }
        replies.println(GSON.toJson(reply));
    }

    public static void main(String[] arguments) throws Exception {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        // Whatever a library prints must not pass for a reply.
        System.setOut(System.err);
        JmsProvider provider = (JmsProvider) Class.forName(arguments[0]).getConstructor().newInstance();
        JmsDriver driver = new JmsDriver(provider, replies);
        ExecutorService pool = Executors.newCachedThreadPool();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            JsonObject request = GSON.fromJson(line, JsonObject.class);
            pool.execute(() -> driver.answer(request));
        }
        Runtime.getRuntime().halt(0);
    }
}
