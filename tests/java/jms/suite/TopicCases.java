import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.Topic;

/** Publish and subscribe. */
final class TopicCases extends Cases {
    private Session named() throws JMSException {
        return session(connect(factory, unique), Session.AUTO_ACKNOWLEDGE);
    }

    private void publishColour(Session session, String colour) throws JMSException {
        Message message = session.createTextMessage(colour);
        message.setStringProperty("colour", colour);
        session.createProducer(topic(session)).send(message);
    }

    @Case
    void everySubscriberGetsACopy() throws JMSException {
        Session session = session();
        send(session, topic(session), "before");
        MessageConsumer first = session.createConsumer(topic(session));
        MessageConsumer second = session().createConsumer(topic(session));
        send(session, topic(session), "a", "b");
        equal(topic(session), expect(first, "a", "b").getJMSDestination());
        expect(second, "a", "b");
    }

    @Case
    void selector() throws JMSException {
        Session session = session();
        MessageConsumer consumer = session.createConsumer(topic(session), "colour IN ('red', 'green')");
        publishColour(session, "blue");
        publishColour(session, "red");
        expect(consumer, "red");
    }

    private void skipsItsOwn(Session session) throws JMSException {
        MessageConsumer consumer = session.createConsumer(topic(session), null, true);
        send(session, topic(session), "own");
        send(session(), topic(session), "foreign");
        expect(consumer, "foreign");
        expectNothing(consumer);
    }

    @Case
    void noLocal() throws JMSException {
        skipsItsOwn(session());
    }

    @Case
    void noLocalWithClientId() throws JMSException {
        skipsItsOwn(named());
    }

    @Case
    void durableSubscriptionKeepsMessages() throws JMSException {
        Connection connection = connect(factory, unique);
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        Topic topic = topic(session);
        session.createDurableSubscriber(topic, "a.name", "colour = 'red'", false);
        connection.close();
        publishColour(session(), "blue");
        publishColour(session(), "red");
        MessageConsumer consumer = named().createDurableSubscriber(topic, "a.name", "colour = 'red'", false);
        expect(consumer, "red");
        expectNothing(consumer);
    }

    @Case
    void changedSelectorStartsAfresh() throws JMSException {
        Session session = named();
        session.createDurableSubscriber(topic(session), "s", "colour = 'red'", false).close();
        publishColour(session, "red");
        MessageConsumer consumer = session.createDurableSubscriber(topic(session), "s", "colour <> 'x'", false);
        publishColour(session, "blue");
        expect(consumer, "blue");
    }

    @Case
    void unsubscribeDropsMessages() throws Exception {
        Session session = named();
        session.createDurableSubscriber(topic(session), "s").close();
        send(session, topic(session), "dropped");
        session.unsubscribe("s");
        raises(InvalidDestinationException.class, () -> session.unsubscribe("s"));
        expectNothing(session.createDurableSubscriber(topic(session), "s"));
    }

    @Case
    void durableSubscriptionHasOneConsumer() throws Exception {
        Session session = named();
        session.createDurableSubscriber(topic(session), "s");
        raises(JMSException.class, () -> session.createDurableSubscriber(topic(session), "s"));
        raises(JMSException.class, () -> session.unsubscribe("s"));
    }

    @Case
    void rollbackConcernsOneSubscriber() throws JMSException {
        Session failing = session(Session.SESSION_TRANSACTED);
        MessageConsumer first = failing.createConsumer(topic(failing));
        MessageConsumer second = session().createConsumer(topic(failing));
        send(session(), topic(failing), "a");
        expect(first, "a");
        failing.rollback();
        equal(2, deliveries(expect(first, "a")));
        equal(1, deliveries(expect(second, "a")));
        expectNothing(second);
    }
}
