import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Enumeration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Point-to-point delivery: order, selectors, browsers, priorities, expiry, groups and replies. */
final class QueueCases extends Cases {
    private static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Enumeration<?> each = browser.getEnumeration(); each.hasMoreElements();) {
            texts.add(text((Message) each.nextElement()));
        }
        browser.close();
        return texts;
    }

    private void sendNumbered(Session session, int count) throws JMSException {
        MessageProducer producer = session.createProducer(queue(session));
        for (int i = 0; i < count; i++) {
            Message message = session.createTextMessage(Integer.toString(i));
            message.setIntProperty("n", i);
            message.setStringProperty("parity", i % 2 == 0 ? "even" : "odd");
            producer.send(message);
        }
    }

    @Case
    void orderHoldsBeyondTheWindow() throws JMSException {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        String padding = " ".repeat(1000);
        for (int i = 0; i < 2500; i++) {
            producer.send(session.createTextMessage(i + padding));
        }
        MessageConsumer consumer = session.createConsumer(queue(session));
        for (int i = 0; i < 2500; i++) {
            expect(consumer, i + padding);
        }
    }

    @Case
    void emptyQueueGivesNothing() throws JMSException {
        Session session = session();
        MessageConsumer consumer = session.createConsumer(queue(session));
        equal(null, consumer.receiveNoWait());
        expectNothing(consumer);
        filled("late");
        expect(consumer, "late");
    }

    @Case
    void stoppedConnectionDeliversNothing() throws JMSException {
        Connection connection = closeLater(factory.createConnection());
        MessageConsumer consumer = session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(filled("a"));
        expectNothing(consumer);
        connection.start();
        expect(consumer, "a");
        connection.stop();
        filled("b");
        expectNothing(consumer);
        connection.start();
        expect(consumer, "b");
    }

    @Case
    void consumersShareTheWork() throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        for (String name : List.of("a", "b")) {
            Session session = session();
            session.createConsumer(queue(session)).setMessageListener(m -> unchecked(() -> seen.add(name + text(m))));
        }
        filled(numbers(20));
        Set<Character> takers = new HashSet<>();
        Set<String> texts = new HashSet<>();
        for (int i = 0; i < 20; i++) {
            String event = take(seen);
            takers.add(event.charAt(0));
            texts.add(event.substring(1));
        }
        equal(Set.of('a', 'b'), takers);
        equal(Set.of(numbers(20)), texts);
    }

    @Case
    void selectorOnProperties() throws JMSException {
        Session session = session();
        sendNumbered(session, 6);
        try (MessageConsumer consumer = session.createConsumer(queue(session), "parity LIKE 'ev%' AND n > 0")) {
            expect(consumer, "2", "4");
            expectNothing(consumer);
        }
        expectLeft(queue(session), "0", "1", "3", "5");
    }

    @Case
    void selectorOnHeaders() throws JMSException {
        Session session = session();
        send(session, queue(session), "other");
        Message message = session.createTextMessage("wanted");
        message.setJMSCorrelationID("c-1");
        message.setJMSType("t");
        session.createProducer(queue(session)).send(message, DeliveryMode.NON_PERSISTENT, 2, 0);
        expect(session.createConsumer(queue(session), "JMSCorrelationID = 'c-1' AND JMSType = 't' AND JMSPriority = 2"
            + " AND JMSDeliveryMode = 'NON_PERSISTENT' AND JMSTimestamp = " + message.getJMSTimestamp()), "wanted");
    }

    @Case
    void selectorOnMessageId() throws JMSException {
        Session session = session();
        send(session, queue(session), "other");
        Message message = session.createTextMessage("wanted");
        session.createProducer(queue(session)).send(message);
        expect(session.createConsumer(queue(session), "JMSMessageID = '" + message.getJMSMessageID() + "'"), "wanted");
    }

    @Case
    void badSelector() throws Exception {
        Session session = session();
        raises(InvalidSelectorException.class, () -> session.createConsumer(queue(session), "n = = 1"));
        equal("alive", text(echo(session, session.createTextMessage("alive"))));
    }

    @Case
    void browserTakesNothing() throws JMSException {
        Session session = session();
        sendNumbered(session, 4);
        equal(List.of("0", "1", "2", "3"), browse(session.createBrowser(queue(session))));
        equal(List.of("1", "3"), browse(session.createBrowser(queue(session), "parity = 'odd'")));
        equal(1, deliveries(expect(session.createConsumer(queue(session)), "0", "1", "2", "3")));
    }

    @Case
    void browserGoesBeyondTheWindow() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        String[] texts = new String[100];
        Arrays.setAll(texts, i -> i + " ".repeat(20_000));
        send(session, queue(session), texts);
        session.commit();
        check(List.of(texts).equals(browse(session().createBrowser(queue(session)))), "the browser missed some");
    }

    @Case
    void higherPriorityGoesFirst() throws JMSException {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        for (int priority : new int[] {1, 9, 4, 0, 7}) {
            producer.send(session.createTextMessage("p" + priority), DeliveryMode.PERSISTENT, priority, 0);
        }
        expectLeft(queue(session), "p9", "p7", "p4", "p1", "p0");
        expectLeft(queue(session));
    }

    @Case
    void expiredMessageGoesToTheExpiryAddress() throws Exception {
        Session session = session();
        Queue queue = session.createQueue("expiring." + unique);
        Message message = session.createTextMessage("stale");
        message.setStringProperty("owner", unique);
        session.createProducer(queue).send(message, DeliveryMode.PERSISTENT, 4, 50);
        send(session, queue, "fresh");
        while (System.currentTimeMillis() <= message.getJMSExpiration() + 50) {
            Thread.sleep(20);
        }
        expectLeft(queue, "fresh");
        expect(session.createConsumer(session.createQueue("EXPIRED"), "owner = '" + unique + "'"), "stale");
    }

    @Case
    void groupStaysWithOneConsumer() throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        for (String name : List.of("a", "b")) {
            Session session = session();
            session.createConsumer(queue(session))
                .setMessageListener(m -> unchecked(() -> seen.add(name + m.getStringProperty("JMSXGroupID"))));
        }
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        for (int i = 0; i < 12; i++) {
            Message message = session.createMessage();
            message.setStringProperty("JMSXGroupID", "g" + i % 3);
            producer.send(message);
        }
        Set<String> pairs = new HashSet<>();
        for (int i = 0; i < 12; i++) {
            pairs.add(take(seen));
        }
        equal(3, pairs.size());
    }

    @Case
    void anonymousProducer() throws JMSException {
        Session session = session();
        Queue other = session.createQueue(unique + "-other");
        MessageProducer producer = session.createProducer(null);
        producer.send(queue(session), session.createTextMessage("a"));
        producer.send(other, session.createTextMessage("b"));
        producer.send(queue(session), session.createTextMessage("c"));
        expectLeft(queue(session), "a", "c");
        expectLeft(other, "b");
    }

    private void requestAndReply(Session session, Destination replies) throws JMSException {
        MessageConsumer consumer = session.createConsumer(replies);
        Message request = session.createTextMessage("ping");
        request.setJMSReplyTo(replies);
        session.createProducer(queue(session)).send(request);

        Session server = session();
        Message received = receive(server.createConsumer(queue(server)));
        Message reply = server.createTextMessage("pong");
        reply.setJMSCorrelationID(received.getJMSMessageID());
        server.createProducer(received.getJMSReplyTo()).send(reply);
        equal(request.getJMSMessageID(), expect(consumer, "pong").getJMSCorrelationID());
        consumer.close();
    }

    @Case
    void replyToTemporaryQueue() throws JMSException {
        Session session = session();
        TemporaryQueue replies = session.createTemporaryQueue();
        requestAndReply(session, replies);
        replies.delete();
    }

    @Case
    void replyToTemporaryTopic() throws JMSException {
        Session session = session();
        TemporaryTopic replies = session.createTemporaryTopic();
        requestAndReply(session, replies);
        replies.delete();
    }

    @Case
    void temporaryQueueOutlivesItsSession() throws JMSException {
        Connection connection = connect();
        Session first = session(connection, Session.AUTO_ACKNOWLEDGE);
        TemporaryQueue queue = first.createTemporaryQueue();
        send(first, queue, "kept");
        first.close();
        expect(session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue), "kept");
    }

    @Case
    void temporaryQueueIsForItsConnection() throws Exception {
        TemporaryQueue queue = session().createTemporaryQueue();
        raises(JMSException.class, () -> session().createConsumer(queue));
    }

    @Case
    void clientIdIsUnique() throws Exception {
        Connection first = connect(factory, unique);
        raises(InvalidClientIDException.class, () -> connect(factory, unique));
        first.close();
        equal(unique, connect(factory, unique).getClientID());
    }
}
