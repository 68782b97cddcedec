import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;

/** What every case has: a factory, destinations of its own, and assertions. Each case gets a new instance. */
abstract class Cases {
    static final long PATIENCE_MS = 30_000;
    /** How long to listen for a message that must not come. */
    static final long QUIET_MS = 150;

    ConnectionFactory factory;
    String url;
    final String unique = "t" + UUID.randomUUID().toString().replace("-", "");
    private final List<AutoCloseable> opened = new ArrayList<>();

    interface Action {
        void run() throws Exception;
    }

    <T extends AutoCloseable> T closeLater(T resource) {
        opened.add(resource);
        return resource;
    }

    void closeAll() throws Exception {
        Collections.reverse(opened);
        for (AutoCloseable resource : opened) {
            resource.close();
        }
    }

    Connection connect(ConnectionFactory from, String clientId) throws JMSException {
        Connection connection = closeLater(from.createConnection());
        if (clientId != null) {
            connection.setClientID(clientId);
        }
        connection.start();
        return connection;
    }

    Connection connect() throws JMSException {
        return connect(factory, null);
    }

    static Session session(Connection connection, int mode) throws JMSException {
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** A session on a connection of its own. */
    Session session(int mode) throws JMSException {
        return session(connect(), mode);
    }

    Session session() throws JMSException {
        return session(Session.AUTO_ACKNOWLEDGE);
    }

    Queue queue(Session session) throws JMSException {
        return session.createQueue(unique);
    }

    Topic topic(Session session) throws JMSException {
        return session.createTopic(unique + "-topic");
    }

    static void send(Session session, Destination destination, String... texts) throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            for (String text : texts) {
                producer.send(session.createTextMessage(text));
            }
        }
    }

    /** Fills the case's queue from another connection. */
    Queue filled(String... texts) throws JMSException {
        Session session = session();
        send(session, queue(session), texts);
        return queue(session);
    }

    /** Sends a message through the case's queue. */
    Message echo(Session session, Message message) throws JMSException {
        try (MessageProducer producer = session.createProducer(queue(session));
             MessageConsumer consumer = session.createConsumer(queue(session))) {
            producer.send(message);
            return receive(consumer);
        }
    }

    static Message receive(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE_MS);
        check(message != null, "no message came");
        return message;
    }

    static String text(Message message) throws JMSException {
        return ((TextMessage) message).getText();
    }

    /** Receives these texts in this order, and returns the last message. */
    static Message expect(MessageConsumer consumer, String... texts) throws JMSException {
        Message message = null;
        for (String expected : texts) {
            message = receive(consumer);
            equal(expected, text(message));
        }
        return message;
    }

    static void expectNothing(MessageConsumer consumer) throws JMSException {
        equal(null, consumer.receive(QUIET_MS));
    }

    /** The queue holds just these texts, which a new connection takes. */
    void expectLeft(Queue queue, String... texts) throws JMSException {
        try (MessageConsumer consumer = session().createConsumer(queue)) {
            expect(consumer, texts);
            expectNothing(consumer);
        }
    }

    static int deliveries(Message message) throws JMSException {
        return message.getIntProperty("JMSXDeliveryCount");
    }

    static <T> T take(BlockingQueue<T> events) throws InterruptedException {
        T event = events.poll(PATIENCE_MS, TimeUnit.MILLISECONDS);
        check(event != null, "nothing happened");
        return event;
    }

    /** For listeners, which may not throw checked exceptions. */
    static void unchecked(Action action) {
        try {
            action.run();
        } catch (Exception e) {
            throw new IllegalArgumentException(e);
        }
    }

    static String[] numbers(int count) {
        String[] texts = new String[count];
        for (int i = 0; i < count; i++) {
            texts[i] = Integer.toString(i);
        }
        return texts;
    }

    static void check(boolean condition, String problem) {
        if (!condition) {
            throw new AssertionError(problem);
        }
    }

    static void equal(Object expected, Object actual) {
        if (!Objects.deepEquals(expected, actual)) {
            String problem = "expected " + expected + " but got " + actual;
            throw new AssertionError(problem.substring(0, Math.min(problem.length(), 1000)));
        }
    }

    static <T extends Exception> T raises(Class<T> expected, Action action) throws Exception {
        try {
            action.run();
        } catch (Exception e) {
            if (expected.isInstance(e)) {
                return expected.cast(e);
            }
            throw e;
        }
        throw new AssertionError("no " + expected.getName() + " was thrown");
    }
}
