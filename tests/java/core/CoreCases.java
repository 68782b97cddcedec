import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.activemq.artemis.api.core.ActiveMQNonExistentQueueException;
import org.apache.activemq.artemis.api.core.ActiveMQQueueExistsException;
import org.apache.activemq.artemis.api.core.QueueConfiguration;
import org.apache.activemq.artemis.api.core.RoutingType;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.api.core.client.ClientConsumer;
import org.apache.activemq.artemis.api.core.client.ClientMessage;
import org.apache.activemq.artemis.api.core.client.ClientSession;
import org.apache.activemq.artemis.api.jms.ActiveMQJMSConstants;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;
import org.apache.activemq.artemis.jms.client.ActiveMQSession;

/** What only the Artemis client has: its URL options, its extra modes, and the Core API beneath JMS. */
@SuppressWarnings({"deprecation", "removal"}) // the oldest client lacks the methods that replaced these
final class CoreCases extends Cases {
    private Session sessionWith(String options, int mode) throws JMSException {
        return connect(closeLater(new ActiveMQConnectionFactory(url + "?" + options)), null).createSession(false, mode);
    }

    private Session sessionWith(String options) throws JMSException {
        return sessionWith(options, Session.AUTO_ACKNOWLEDGE);
    }

    private ClientSession coreSession() throws JMSException {
        return ((ActiveMQSession) session()).getCoreSession();
    }

    @Case
    void individualAcknowledge() throws JMSException {
        Queue queue = filled("a", "b", "c");
        Session session = connect().createSession(false, ActiveMQJMSConstants.INDIVIDUAL_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "a", "b").acknowledge();
        session.close();
        expectLeft(queue, "a", "c");
    }

    @Case
    void preAcknowledge() throws JMSException {
        Queue queue = filled("a", "b");
        Session session = connect().createSession(false, ActiveMQJMSConstants.PRE_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "a", "b");
        session.close();
        expectLeft(queue);
    }

    @Case
    void blockingAcknowledgements() throws JMSException {
        Queue queue = filled("a", "b");
        Session session = sessionWith("blockOnAcknowledge=true", Session.CLIENT_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "a").acknowledge();
        session.close();
        expectLeft(queue, "b");
    }

    @Case
    void windowOfZeroHoldsNothingAhead() throws JMSException {
        String large = "x".repeat(700_000);
        Queue queue = filled("a", large, "c", "d");
        MessageConsumer slow = sessionWith("consumerWindowSize=0").createConsumer(queue);
        expect(slow, "a", large);
        expectLeft(queue, "c", "d");
        expectNothing(slow);
        filled("e");
        expect(slow, "e");
    }

    @Case
    void windowBoundsThePrefetch() throws JMSException {
        String[] texts = new String[20];
        Arrays.setAll(texts, i -> i + " ".repeat(5000));
        Queue queue = filled(texts);
        expect(sessionWith("consumerWindowSize=25000").createConsumer(queue), texts[0]);
        MessageConsumer other = session().createConsumer(queue);
        int first = Integer.parseInt(text(receive(other)).trim());
        check(first >= 3 && first <= 5, "the first consumer holds " + first);
    }

    @Case
    void unlimitedWindows() throws JMSException {
        Session session = sessionWith("consumerWindowSize=-1&producerWindowSize=-1&blockOnDurableSend=false");
        send(session, queue(session), numbers(500));
        expect(session.createConsumer(queue(session)), numbers(500));
    }

    @Case
    void confirmedAsynchronousSends() throws Exception {
        Session session = sessionWith("confirmationWindowSize=2000");
        MessageProducer producer = session.createProducer(queue(session));
        Completions completions = new Completions();
        String[] texts = numbers(100);
        texts[50] = "x".repeat(700_000);
        for (String text : texts) {
            producer.send(session.createTextMessage(text), completions);
        }
        for (String text : texts) {
            equal(text, take(completions.events));
        }
        session.close();
        expectLeft(filled(), texts);
    }

    @Case
    void compressedMessages() throws JMSException {
        Session session = sessionWith("compressLargeMessage=true");
        StringBuilder noise = new StringBuilder();
        new Random(1).ints(800_000, 0x4E00, 0x9FFF).forEach(noise::appendCodePoint);
        // The first two shrink to less than a chunk, and travel as plain sends.
        String[] texts = {"x".repeat(200_000), "y".repeat(3_000_000), noise.toString()};
        send(session, queue(session), texts);
        expectLeft(queue(session), texts);
    }

    @Case
    void largeBodyInOneFrame() throws JMSException {
        Session session = sessionWith("minLargeMessageSize=10000000");
        String text = "\u00e9".repeat(1_500_000);
        send(session, queue(session), text);
        expectLeft(queue(session), text);
    }

    @Case
    void fullAddressFails() throws Exception {
        Session session = session();
        MessageProducer producer = session.createProducer(session.createQueue("fail." + unique));
        JMSException full = raises(JMSException.class, () -> {
            for (int i = 0; i < 200; i++) {
                producer.send(session.createTextMessage(" ".repeat(5000)));
            }
        });
        check(full.getMessage().contains("full"), full.getMessage());
    }

    @Case
    void fullAddressBlocksUntilThereIsRoom() throws Exception {
        Connection connection = connect();
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        Queue queue = session.createQueue("block." + unique);
        String[] texts = new String[60];
        Arrays.setAll(texts, i -> i + " ".repeat(5000));
        CompletableFuture<Void> sent = CompletableFuture.runAsync(() -> unchecked(() -> send(session, queue, texts)));
        raises(TimeoutException.class, () -> sent.get(1, TimeUnit.SECONDS));
        // The same connection drains it, so that the block must not have stopped its input.
        expect(session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue), texts);
        sent.get(PATIENCE_MS, TimeUnit.MILLISECONDS);
    }

    @Case
    void withoutAutoCreation() throws Exception {
        Session session = session();
        raises(JMSException.class, () -> session.createProducer(session.createQueue("fixed." + unique)));
        raises(JMSException.class, () -> session.createConsumer(session.createTopic("fixed." + unique)));
    }

    @Case
    void duplicateIdIsDropped() throws JMSException {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        for (String text : List.of("a1", "a2", "b1")) {
            Message message = session.createTextMessage(text);
            message.setStringProperty("_AMQ_DUPL_ID", text.substring(0, 1));
            producer.send(message);
        }
        expectLeft(queue(session), "a1", "b1");
    }

    @Case
    void duplicateIdFailsTheCommit() throws Exception {
        Session session = session(Session.SESSION_TRANSACTED);
        MessageProducer producer = session.createProducer(queue(session));
        Message message = session.createTextMessage("once");
        message.setStringProperty("_AMQ_DUPL_ID", "id");
        producer.send(message);
        session.commit();
        producer.send(message);
        send(session, queue(session), "dropped with it");
        raises(JMSException.class, session::commit);
        expectLeft(queue(session), "once");
    }

    @Case
    void lastValueQueueFromTheName() throws JMSException {
        Session session = session();
        MessageProducer producer = session.createProducer(session.createQueue(unique + "?last-value-key=key"));
        for (String text : List.of("a1", "b1", "a2")) {
            Message message = session.createTextMessage(text);
            message.setStringProperty("key", text.substring(0, 1));
            producer.send(message);
        }
        MessageConsumer consumer = session.createConsumer(queue(session));
        equal(Set.of("a2", "b1"), Set.of(text(receive(consumer)), text(receive(consumer))));
        expectNothing(consumer);
    }

    @Case
    void firstOfAGroupIsFlagged() throws JMSException {
        Session session = sessionWith("groupID=g");
        Queue queue = session.createQueue(unique + "?group-first-key=first");
        send(session, queue, "a", "b");
        MessageConsumer consumer = session.createConsumer(queue);
        equal(true, expect(consumer, "a").getBooleanProperty("first"));
        equal(false, expect(consumer, "b").getBooleanProperty("first"));
    }

    @Case
    void consumerLimitAndPriority() throws Exception {
        Session session = session();
        session.createProducer(session.createQueue(unique + "?max-consumers=2"));
        MessageConsumer low = session.createConsumer(queue(session));
        MessageConsumer high = session().createConsumer(session.createQueue(unique + "?consumer-priority=5"));
        raises(JMSException.class, () -> session.createConsumer(queue(session)));
        // The client does not wait for its first credit to arrive. This round trip comes after it.
        equal(null, high.receiveNoWait());
        filled("a", "b");
        expect(high, "a", "b");
        expectNothing(low);
    }

    @Case
    void fullyQualifiedNames() throws JMSException {
        Session session = session();
        MessageConsumer first = session.createConsumer(session.createQueue(unique + "::" + unique + "-1"));
        MessageConsumer second = session.createConsumer(session.createQueue(unique + "::" + unique + "-2"));
        send(session, session.createQueue(unique + "::" + unique + "-2"), "a", "b");
        expect(second, "a", "b");
        expectNothing(first);
    }

    @Case
    void wildcardSubscription() throws JMSException {
        Session session = session();
        MessageConsumer consumer = session.createConsumer(session.createTopic(unique + ".*"));
        send(session, session.createTopic(unique + ".a.b"), "too deep");
        send(session, session.createTopic(unique + ".a"), "a");
        equal(session.createTopic(unique + ".a"), expect(consumer, "a").getJMSDestination());
    }

    @Case
    void acceptorPrefixes() throws JMSException {
        Session session = session();
        MessageConsumer subscriber = session.createConsumer(session.createTopic("jms.topic." + unique + "-topic"));
        send(session, session.createQueue("jms.queue." + unique), "a");
        send(session, topic(session), "b");
        expectLeft(queue(session), "a");
        expect(subscriber, "b");
    }

    @Case
    void temporaryQueueGoesWithItsConnection() throws Exception {
        Connection owner = connect();
        TemporaryQueue queue = session(owner, Session.AUTO_ACKNOWLEDGE).createTemporaryQueue();
        SimpleString wide = new SimpleString(queue.getQueueName());
        ClientSession observer = coreSession();
        check(observer.queueQuery(wide).isTemporary(), "it is not temporary");
        owner.close();
        long deadline = System.currentTimeMillis() + PATIENCE_MS;
        while (observer.queueQuery(wide).isExists()) {
            check(System.currentTimeMillis() < deadline, "it is still there");
            Thread.sleep(10);
        }
    }

    @Case
    void coreApi() throws Exception {
        ClientSession session = coreSession();
        QueueConfiguration configuration =
            new QueueConfiguration(unique).setRoutingType(RoutingType.ANYCAST).setFilterString("n > 0").setRingSize(9L);
        session.createQueue(configuration);
        raises(ActiveMQQueueExistsException.class, () -> session.createQueue(configuration));

        ClientMessage message = session.createMessage(ClientMessage.TEXT_TYPE, true);
        message.putIntProperty("n", 1).putBytesProperty("raw", new byte[] {1}).putCharProperty("letter", 'x');
        message.getBodyBuffer().writeString("not laid out as JMS would");
        session.createProducer(unique).send(message);

        ClientSession.QueueQuery query = session.queueQuery(new SimpleString(unique));
        equal("n > 0", query.getFilterString().toString());
        equal(9L, query.getRingSize());
        try (ClientConsumer consumer = session.createConsumer(unique)) {
            ClientMessage received = consumer.receive(PATIENCE_MS);
            equal("not laid out as JMS would", received.getBodyBuffer().readString());
            equal('x', received.getObjectProperty("letter"));
        }
        session.deleteQueue(unique);
        raises(ActiveMQNonExistentQueueException.class, () -> session.createConsumer(unique));
    }
}
