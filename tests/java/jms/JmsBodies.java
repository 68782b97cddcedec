import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Map, stream and object bodies between JMS libraries. Arguments: a port, and JmsProvider classes. For each pair of
 * them it prints lines of: sender, receiver, body, what was sent, what arrived, by tabs.
 */
public final class JmsBodies {
    private static final String UNICODE = "caf\u00e9 \u65e5\u672c \ud83d\ude00";
    private static final List<Object> VALUES = Arrays.asList(true, (byte) -1, (short) -2, -3, Long.MIN_VALUE, 1.5f,
        2.5, '\u00e9', "", UNICODE, UNICODE.repeat(3000), new byte[] {1, 0, -1}, null);
    private static final List<String> BODIES =
        List.of("map", "empty-map", "large-map", "stream", "empty-stream", "object", "large-object");

    private JmsBodies() {}

    private static Message create(Session session, String body) throws JMSException {
        byte[] large = "large".repeat(300_000).getBytes(java.nio.charset.StandardCharsets.UTF_8);
        if (body.endsWith("object")) {
            return session.createObjectMessage(body.equals("object") ? UNICODE : large);
        }
        List<Object> values = body.startsWith("empty") ? List.of() : body.startsWith("large") ? List.of(large) : VALUES;
        if (body.endsWith("map")) {
            MapMessage map = session.createMapMessage();
            for (int i = 0; i < values.size(); i++) {
                map.setObject("key \u00e9" + i, values.get(i));
            }
            return map;
        }
        StreamMessage stream = session.createStreamMessage();
        for (Object value : values) {
            stream.writeObject(value);
        }
        return stream;
    }

    private static String describe(Object value) {
        if (value == null) {
            return "null";
        }
        int hash = value instanceof byte[] bytes ? Arrays.hashCode(bytes) : value.toString().hashCode();
        return value.getClass().getSimpleName() + ":" + hash;
    }

    private static String describeBody(Message message) throws JMSException {
        if (message instanceof ObjectMessage object) {
            return "object " + describe(object.getObject());
        }
        if (message instanceof MapMessage map) {
            Map<String, String> entries = new TreeMap<>();
            for (Enumeration<?> names = map.getMapNames(); names.hasMoreElements();) {
                String name = (String) names.nextElement();
                entries.put(describe(name), describe(map.getObject(name)));
            }
            return "map " + entries;
        }
        if (!(message instanceof StreamMessage stream)) {
            return message == null ? "nothing" : message.getClass().getName();
        }
        List<String> items = new ArrayList<>();
        stream.reset();
        try {
            while (true) {
                items.add(describe(stream.readObject()));
            }
        } catch (MessageEOFException end) {
            return "stream " + items;
        }
    }

    private static void cross(String pair, Session from, Session to) throws JMSException {
        String queue = pair.replace('\t', '.');
        try (MessageProducer producer = from.createProducer(from.createQueue(queue));
            MessageConsumer consumer = to.createConsumer(to.createQueue(queue))) {
            for (String body : BODIES) {
                producer.send(create(from, body));
                System.out.println(String.join(
                    "\t", pair, body, describeBody(create(from, body)), describeBody(consumer.receive(60_000))));
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        List<Connection> connections = new ArrayList<>();
        Map<String, Session> sessions = new TreeMap<>();
        try {
            for (String name : Arrays.copyOfRange(arguments, 1, arguments.length)) {
                JmsProvider provider = (JmsProvider) Class.forName(name).getConstructor().newInstance();
                Connection connection =
                    provider.factory("127.0.0.1", Integer.parseInt(arguments[0]), 10).createConnection();
                connections.add(connection);
                connection.start();
                sessions.put(name, connection.createSession(false, Session.AUTO_ACKNOWLEDGE));
            }
            for (Map.Entry<String, Session> from : sessions.entrySet()) {
                for (Map.Entry<String, Session> to : sessions.entrySet()) {
                    cross(from.getKey() + "\t" + to.getKey(), from.getValue(), to.getValue());
                }
            }
        } finally {
            for (Connection connection : connections) {
                connection.close();
            }
        }
    }
}
