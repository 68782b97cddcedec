import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TemporaryQueue;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.AsyncCallback;
import org.apache.activemq.command.ActiveMQDestination;

/** What only the Classic client has. Addresses under "block." and "fail." are full at 100,000 bytes. */
final class ClassicCases extends Cases {
    private static final String UNICODE = "caf\u00e9 \u0000 \u65e5\u672c \ud83d\ude00";

    private Connection connectWith(String options) throws JMSException {
        return connect(new ActiveMQConnectionFactory(url + "&" + options), null);
    }

    private Session sessionWith(String options) throws JMSException {
        return session(connectWith(options), Session.AUTO_ACKNOWLEDGE);
    }

    private static void await(String what, BooleanSupplier condition) throws InterruptedException {
        for (long end = System.currentTimeMillis() + PATIENCE_MS; !condition.getAsBoolean(); Thread.sleep(10)) {
            check(System.currentTimeMillis() < end, "no " + what);
        }
    }

    private static Set<String> texts(MessageConsumer consumer, int count) throws JMSException {
        Set<String> texts = new HashSet<>();
        for (int i = 0; i < count; i++) {
            texts.add(text(receive(consumer)));
        }
        expectNothing(consumer);
        return texts;
    }

    private void compressed(int repeats) throws JMSException {
        Session session = sessionWith("jms.useCompression=true");
        String text = UNICODE.repeat(repeats);
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        check(text.equals(text(echo(session, session.createTextMessage(text)))), "the text has changed");
        check(text.equals(((ObjectMessage) echo(session, session.createObjectMessage(text))).getObject()),
            "the object has changed");

        BytesMessage bytesMessage = session.createBytesMessage();
        bytesMessage.writeBytes(bytes);
        byte[] received = new byte[bytes.length];
        equal(bytes.length, ((BytesMessage) echo(session, bytesMessage)).readBytes(received));
        equal(bytes, received);

        MapMessage map = session.createMapMessage();
        map.setString("text", text);
        check(text.equals(((MapMessage) echo(session, map)).getString("text")), "the map has changed");

        StreamMessage stream = session.createStreamMessage();
        stream.writeString(text);
        check(text.equals(((StreamMessage) echo(session, stream)).readString()), "the stream has changed");
    }

    @Case
    void compressedSmall() throws JMSException {
        compressed(1);
    }

    @Case
    void compressedLarge() throws JMSException {
        compressed(150_000);
    }

    @Case
    void nestedProperties() throws JMSException {
        Session session = session();
        Map<String, Object> nested = Map.of("list", List.of(1, 2L), "map", Map.of("flag", true));
        Message message = session.createMessage();
        message.setObjectProperty("nested", nested);
        message.setStringProperty("text", UNICODE);
        equal(nested, echo(session, message).getObjectProperty("nested"));
    }

    @Case
    void individualAcknowledge() throws JMSException {
        Queue queue = filled("a", "b", "c");
        Session session = session(ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "a", "b").acknowledge();
        session.close();
        MessageConsumer consumer = session().createConsumer(queue);
        equal(2, deliveries(expect(consumer, "a")));
        equal(1, deliveries(expect(consumer, "c")));
    }

    @Case
    void optimizedAcknowledge() throws JMSException {
        Queue queue = filled(numbers(25));
        Connection connection = connectWith("jms.optimizeAcknowledge=true&jms.prefetchPolicy.all=10");
        expect(session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue), numbers(25));
        connection.close();
        expectLeft(queue);
    }

    @Case
    void dupsOkOnATopic() throws JMSException {
        Session session = session(connectWith("jms.prefetchPolicy.all=10"), Session.DUPS_OK_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(topic(session));
        send(session, topic(session), numbers(35));
        expect(consumer, numbers(35));
    }

    @Case
    void prefetchIsALimit() throws Exception {
        Queue queue = filled(numbers(10));
        MessageConsumer slow = sessionWith("jms.prefetchPolicy.all=3").createConsumer(queue);
        await("prefetch", () -> ((ActiveMQMessageConsumer) slow).getMessageSize() == 3);
        expectLeft(queue, "3", "4", "5", "6", "7", "8", "9");
        expect(slow, "0", "1", "2");
    }

    @Case
    void aBatchMayBeLargerThanThePrefetch() throws JMSException {
        for (int mode : new int[] {Session.SESSION_TRANSACTED, Session.CLIENT_ACKNOWLEDGE}) {
            Session session = session(connectWith("jms.prefetchPolicy.all=2"), mode);
            Message last = expect(session.createConsumer(filled(numbers(15))), numbers(15));
            if (mode == Session.SESSION_TRANSACTED) {
                session.commit();
            } else {
                last.acknowledge();
            }
            session.close();
            expectLeft(filled());
        }
    }

    @Case
    void prefetchZeroPulls() throws Exception {
        Session session = sessionWith("jms.prefetchPolicy.all=0");
        MessageConsumer consumer = session.createConsumer(queue(session));
        equal(null, consumer.receiveNoWait());
        expectNothing(consumer);
        filled("a", "b", "c");
        equal("a", text(consumer.receiveNoWait()));
        equal("b", text(consumer.receive()));
        try (MessageConsumer other = session().createConsumer(queue(session))) {
            expect(other, "c");
        }
        CompletableFuture.runAsync(() -> unchecked(() -> filled("late")));
        expect(consumer, "late");
    }

    @Case
    void browserWithASmallPrefetch() throws JMSException {
        Queue queue = filled(numbers(20));
        for (int prefetch : new int[] {0, 1, 3}) {
            List<String> texts = new ArrayList<>();
            Enumeration<?> each = sessionWith("jms.prefetchPolicy.all=" + prefetch).createBrowser(queue).getEnumeration();
            for (Object message : Collections.list(each)) {
                texts.add(text((Message) message));
            }
            equal(List.of(numbers(20)), texts);
        }
    }

    /** The client's ack names its first and its last message, and an unseen one lies between them. */
    @Case
    void sortingByPriorityLosesNothing() throws Exception {
        Session session = session(connectWith("jms.messagePrioritySupported=true"), Session.CLIENT_ACKNOWLEDGE);
        ActiveMQMessageConsumer consumer = (ActiveMQMessageConsumer) session.createConsumer(queue(session));
        MessageProducer producer = session.createProducer(queue(session));
        int sent = 0;
        for (int priority : new int[] {8, 1, 9}) {
            int expected = ++sent;
            producer.send(session.createTextMessage("p" + priority), DeliveryMode.PERSISTENT, priority, 0);
            await("prefetch", () -> consumer.getMessageSize() == expected);
        }
        expect(consumer, "p9", "p8").acknowledge();
        session.close();
        expectLeft(filled(), "p1");
    }

    @Case
    void scheduledDelay() throws JMSException {
        Session session = session();
        Message message = session.createTextMessage("later");
        message.setLongProperty("AMQ_SCHEDULED_DELAY", 400);
        long sent = System.currentTimeMillis();
        Message received = echo(session, message);
        check(System.currentTimeMillis() - sent >= 400, "it came early");
        equal(false, received.propertyExists("AMQ_SCHEDULED_DELAY"));
    }

    @Case
    void repeatsAreRefused() throws Exception {
        Session session = session();
        Message message = session.createMessage();
        message.setIntProperty("AMQ_SCHEDULED_REPEAT", 3);
        check(raises(JMSException.class, () -> echo(session, message)).getMessage().contains("not supported"), "why?");
    }

    @Case
    void duplicateId() throws JMSException {
        Session session = session();
        for (String text : List.of("first", "repeat")) {
            Message message = session.createTextMessage(text);
            message.setStringProperty("_AMQ_DUPL_ID", "one");
            session.createProducer(queue(session)).send(message);
        }
        expectLeft(queue(session), "first");
    }

    @Case
    void sendWithACallback() throws Exception {
        Session session = session();
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        ActiveMQMessageProducer producer = (ActiveMQMessageProducer) session.createProducer(queue(session));
        for (String text : numbers(20)) {
            producer.send(session.createTextMessage(text), new AsyncCallback() {
                @Override
                public void onSuccess() {
                    events.add(text);
                }

                @Override
                public void onException(JMSException failure) {
                    events.add(failure.toString());
                }
            });
        }
        for (String text : numbers(20)) {
            equal(text, take(events));
        }
        expectLeft(queue(session), numbers(20));
    }

    @Case
    void aFullAddressRefuses() throws Exception {
        Session session = session();
        Queue queue = session.createQueue("fail." + unique);
        raises(ResourceAllocationException.class, () -> send(session, queue, padded(30)));

        Connection connection = connectWith("jms.useAsyncSend=true");
        BlockingQueue<JMSException> reports = new LinkedBlockingQueue<>();
        connection.setExceptionListener(reports::add);
        send(session(connection, Session.AUTO_ACKNOWLEDGE), queue, "unheard");
        check(take(reports) instanceof ResourceAllocationException, "the listener is not told why");
    }

    private static String[] padded(int count) {
        String[] texts = numbers(count);
        Arrays.setAll(texts, i -> i + " ".repeat(10_000));
        return texts;
    }

    /** The producer's own connection must go on consuming, since only that makes room. */
    private void blocks(String options) throws Exception {
        Connection connection = connectWith(options);
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        Queue queue = session.createQueue("block." + unique);
        MessageProducer producer = session.createProducer(queue);
        AtomicInteger sent = new AtomicInteger();
        CompletableFuture<Void> sending = CompletableFuture.runAsync(() -> unchecked(() -> {
            for (String text : padded(60)) {
                producer.send(session.createTextMessage(text));
                sent.incrementAndGet();
            }
        }), task -> new Thread(task).start());
        await("sends", () -> sent.get() >= 9);
        Thread.sleep(2 * QUIET_MS);
        check(sent.get() < 25, "the producer has sent " + sent);
        expect(session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue), padded(60));
        sending.get(PATIENCE_MS, TimeUnit.MILLISECONDS);
    }

    @Case
    void aFullAddressBlocksASend() throws Exception {
        blocks("jms.alwaysSyncSend=true");
    }

    @Case
    void aFullAddressClosesTheWindow() throws Exception {
        blocks("jms.useAsyncSend=true&jms.producerWindowSize=50000");
    }

    @Case
    void topicWildcards() throws JMSException {
        Session session = session();
        MessageConsumer any = session.createConsumer(session.createTopic(unique + ".>"));
        MessageConsumer one = session.createConsumer(session.createTopic(unique + ".*.b"));
        for (String name : List.of("a", "a.b", "a.b.c")) {
            send(session, session.createTopic(unique + "." + name), name);
        }
        expect(any, "a", "a.b", "a.b.c");
        equal(session.createTopic(unique + ".a.b"), expect(one, "a.b").getJMSDestination());
        expectNothing(one);
    }

    @Case
    void queueWildcardTakesFromEachQueue() throws JMSException {
        Session session = session();
        Queue early = session.createQueue(unique + ".early");
        Queue late = session.createQueue(unique + ".late");
        Queue deep = session.createQueue(unique + ".a.b");
        send(session, early, "early");
        send(session, deep, "deep");
        try (MessageConsumer consumer = session.createConsumer(session.createQueue(unique + ".*"))) {
            equal(early, expect(consumer, "early").getJMSDestination());
            send(session, late, "late");
            equal(late, expect(consumer, "late").getJMSDestination());
            expectNothing(consumer);
        }
        expectLeft(early);
        expectLeft(session.createQueue(unique + ".>"), "deep");
    }

    @Case
    void compositeSend() throws JMSException {
        Session session = session();
        MessageConsumer subscriber = session.createConsumer(topic(session));
        String large = "x".repeat(1_200_000);
        send(session, session.createQueue(unique + "-a, " + unique + "-b,topic://" + unique + "-topic"), "a", large);
        equal(topic(session), expect(subscriber, "a", large).getJMSDestination());
        expectLeft(session.createQueue(unique + "-a"), "a", large);
        expectLeft(session.createQueue(unique + "-b"), "a", large);
    }

    @Case
    void compositeSendIsAtomic() throws Exception {
        Session session = session();
        MessageProducer anonymous = session.createProducer(null);
        Queue both = session.createQueue(unique + ",temp-queue://gone");
        raises(InvalidDestinationException.class, () -> anonymous.send(both, session.createMessage()));
        expectLeft(queue(session));
    }

    @Case
    void compositeConsumer() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        Queue both = session.createQueue(unique + "," + unique + "-b");
        MessageConsumer consumer = session.createConsumer(both);
        filled("a1", "a2");
        send(session(), session.createQueue(unique + "-b"), "b1", "b2");
        equal(Set.of("a1", "a2", "b1", "b2"), texts(consumer, 4));
        session.rollback();
        equal(Set.of("a1", "a2", "b1", "b2"), texts(consumer, 4));
        session.commit();
        session.close();
        expectLeft(both);
    }

    @Case
    void exclusiveConsumer() throws JMSException {
        Session session = session();
        MessageConsumer plain = session().createConsumer(queue(session));
        MessageConsumer first = session.createConsumer(session.createQueue(unique + "?consumer.exclusive=true"));
        MessageConsumer second = session().createConsumer(session.createQueue(unique + "?consumer.exclusive=true"));
        filled(numbers(6));
        expect(first, numbers(6));
        first.close();
        filled("a", "b");
        expect(second, "a", "b");
        expectNothing(plain);
    }

    @Case
    void consumerPriority() throws JMSException {
        Session session = session();
        MessageConsumer low = session.createConsumer(queue(session));
        MessageConsumer high =
            session().createConsumer(session.createQueue(unique + "?consumer.priority=5&consumer.prefetchSize=4"));
        filled(numbers(6));
        expect(low, "4", "5");
        expect(high, numbers(4));
    }

    @Case
    void firstOfAGroup() throws JMSException {
        Session session = session();
        MessageConsumer consumer = session.createConsumer(queue(session));
        for (boolean first : List.of(true, false)) {
            Message message = session.createMessage();
            message.setStringProperty("JMSXGroupID", "g");
            session.createProducer(queue(session)).send(message);
            equal(first, receive(consumer).getBooleanProperty("JMSXGroupFirstForConsumer"));
        }
    }

    @Case
    void temporaryDestinationsAreAnnounced() throws Exception {
        ActiveMQConnection earlier = (ActiveMQConnection) connect();
        Connection owner = connect();
        TemporaryQueue queue = session(owner, Session.AUTO_ACKNOWLEDGE).createTemporaryQueue();
        ActiveMQConnection later = (ActiveMQConnection) connect();
        for (ActiveMQConnection each : List.of(earlier, later)) {
            await("advisory", () -> !each.isDeleted((ActiveMQDestination) queue));
        }
        owner.close();
        await("advisory of the end", () -> later.isDeleted((ActiveMQDestination) queue));
        Session unadvised = sessionWith("jms.watchTopicAdvisories=false");
        raises(InvalidDestinationException.class, () -> send(unadvised, queue, "lost"));
    }

    @Case
    void destroyDestination() throws Exception {
        ActiveMQDestination queue = (ActiveMQDestination) filled("a");
        ActiveMQConnection connection = (ActiveMQConnection) connect();
        MessageConsumer consumer = session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue);
        raises(JMSException.class, () -> connection.destroyDestination(queue));
        consumer.close();
        connection.destroyDestination(queue);
        expectLeft((Queue) queue);
    }

    @Case
    void keepAlivesHoldAnIdleConnection() throws Exception {
        Session session = sessionWith("wireFormat.maxInactivityDuration=3000");
        Thread.sleep(4000);
        equal("alive", text(echo(session, session.createTextMessage("alive"))));
    }

    /** Resource adapters do this. */
    @Case
    void aConnectionLogsInAgain() throws JMSException {
        ActiveMQConnection connection = (ActiveMQConnection) connect(factory, unique);
        session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(filled("a"));
        connection.doCleanup(true);
        connection.setClientID(unique);
        connection.start();
        expect(session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(filled()), "a");
    }
}
