import jakarta.jms.Connection;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** What JMS 2.0 added: shared subscriptions, delivery delay, asynchronous sends and the simplified API. */
final class Jms2Cases extends Cases {
    private void shareOneCopy(Session session, MessageConsumer first, MessageConsumer second) throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        first.setMessageListener(message -> unchecked(() -> seen.add(text(message))));
        second.setMessageListener(message -> unchecked(() -> seen.add(text(message))));
        send(session, topic(session), numbers(10));
        Set<String> texts = new HashSet<>();
        for (int i = 0; i < 10; i++) {
            texts.add(take(seen));
        }
        equal(Set.of(numbers(10)), texts);
        equal(null, seen.poll(QUIET_MS, TimeUnit.MILLISECONDS));
        first.close();
        second.close();
    }

    @Case
    void sharedSubscriptionEndsWithItsConsumers() throws Exception {
        Session session = session();
        Topic topic = topic(session);
        shareOneCopy(session, session().createSharedConsumer(topic, unique),
            session().createSharedConsumer(topic, unique));
        send(session, topic, "unheard");
        expectNothing(session.createSharedConsumer(topic, unique));
    }

    @Case
    void sharedSubscriptionOutlivesItsCreator() throws JMSException {
        Connection creator = connect();
        Session session = session();
        session(creator, Session.AUTO_ACKNOWLEDGE).createSharedConsumer(topic(session), unique);
        MessageConsumer consumer = session.createSharedConsumer(topic(session), unique);
        creator.close();
        send(session, topic(session), "a");
        expect(consumer, "a");
    }

    @Case
    void sharedDurableSubscription() throws Exception {
        Session session = session();
        Topic topic = topic(session);
        shareOneCopy(session, session().createSharedDurableConsumer(topic, unique),
            session().createSharedDurableConsumer(topic, unique));
        send(session, topic, "kept");
        try (MessageConsumer consumer = session.createSharedDurableConsumer(topic, unique)) {
            expect(consumer, "kept");
        }
        session.unsubscribe(unique);
    }

    @Case
    void sharedSubscriptionInUseKeepsItsSelector() throws Exception {
        Session session = session();
        session.createSharedConsumer(topic(session), unique, "n = 1");
        raises(JMSException.class, () -> session().createSharedConsumer(topic(session), unique, "n = 2"));
    }

    @Case
    void deliveryDelay() throws JMSException {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        producer.setDeliveryDelay(500);
        long start = System.currentTimeMillis();
        producer.send(session.createTextMessage("later"));
        Message message = expect(session.createConsumer(queue(session)), "later");
        check(System.currentTimeMillis() >= start + 500, "it came early");
        check(message.getJMSDeliveryTime() >= start + 500, "its delivery time is lost");
    }

    @Case
    void asynchronousSends() throws Exception {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        Completions completions = new Completions();
        for (String text : numbers(50)) {
            producer.send(session.createTextMessage(text), completions);
        }
        for (String text : numbers(50)) {
            equal(text, take(completions.events));
        }
        expectLeft(queue(session), numbers(50));
    }

    @Case
    void simplifiedApi() {
        JMSContext context = closeLater(factory.createContext());
        Queue queue = context.createQueue(unique);
        context.createProducer().setProperty("n", 1).send(queue, "text").send(queue, Map.of("key", 2));
        JMSConsumer consumer = context.createConsumer(queue, "n = 1");
        equal("text", consumer.receiveBody(String.class, PATIENCE_MS));
        equal(Map.of("key", 2), consumer.receiveBody(Map.class, PATIENCE_MS));
    }

    @Case
    void receiveNoWaitFindsWhatIsThere() throws JMSException {
        MessageConsumer consumer = session().createConsumer(filled("a"));
        equal("a", text(consumer.receiveNoWait()));
    }
}
