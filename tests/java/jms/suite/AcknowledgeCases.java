import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Acknowledge modes, local transactions and redelivery. */
final class AcknowledgeCases extends Cases {
    private void consumesAll(int mode) throws JMSException {
        Queue queue = filled(numbers(5));
        Connection connection = connect();
        expect(session(connection, mode).createConsumer(queue), numbers(5));
        connection.close();
        expectLeft(queue);
    }

    @Case
    void auto() throws JMSException {
        consumesAll(Session.AUTO_ACKNOWLEDGE);
    }

    @Case
    void dupsOk() throws JMSException {
        consumesAll(Session.DUPS_OK_ACKNOWLEDGE);
    }

    @Case
    void clientAcknowledgesAllItHasSeen() throws JMSException {
        Queue queue = filled("a", "b", "c");
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "a", "b").acknowledge();
        session.close();
        expectLeft(queue, "c");
    }

    @Case
    void unacknowledgedReturnsOnClose() throws JMSException {
        Queue queue = filled("a", "b");
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "a");
        session.close();
        MessageConsumer consumer = session().createConsumer(queue);
        equal(true, expect(consumer, "a").getJMSRedelivered());
        equal(false, expect(consumer, "b").getJMSRedelivered());
    }

    @Case
    void prefetchReturnsUncharged() throws JMSException {
        Queue queue = filled("a", "b", "c");
        Session session = session();
        for (String text : List.of("a", "b", "c")) {
            try (MessageConsumer consumer = session.createConsumer(queue)) {
                equal(1, deliveries(expect(consumer, text)));
            }
        }
    }

    @Case
    void recoverRedelivers() throws JMSException {
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(filled("a", "b", "c"));
        expect(consumer, "a").acknowledge();
        expect(consumer, "b", "c");
        session.recover();
        equal(2, deliveries(expect(consumer, "b")));
        equal(true, expect(consumer, "c").getJMSRedelivered());
    }

    @Case
    void listenerThatThrowsSeesItAgain() throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        session().createConsumer(filled("a")).setMessageListener(message -> unchecked(() -> {
            seen.add(text(message) + deliveries(message));
            if (deliveries(message) == 1) {
                throw new JMSException("a deliberate failure");
            }
        }));
        equal("a1", take(seen));
        equal("a2", take(seen));
    }

    @Case
    void sendsWaitForTheCommit() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session().createConsumer(queue(session));
        send(session, queue(session), "dropped");
        session.rollback();
        send(session, queue(session), "a", "b");
        expectNothing(consumer);
        session.commit();
        expect(consumer, "a", "b");
        expectNothing(consumer);
    }

    @Case
    void closeRollsBack() throws JMSException {
        Queue queue = filled("a");
        Session session = session(Session.SESSION_TRANSACTED);
        expect(session.createConsumer(queue), "a");
        send(session, queue, "dropped");
        session.close();
        expectLeft(queue, "a");
    }

    @Case
    void rollbackChargesOnlyWhatWasSeen() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(filled("a", "b", "c"));
        expect(consumer, "a", "b");
        session.rollback();
        equal(2, deliveries(expect(consumer, "a")));
        equal(2, deliveries(expect(consumer, "b")));
        equal(1, deliveries(expect(consumer, "c")));
        session.commit();
        session.close();
        expectLeft(filled());
    }

    @Case
    void commitAfterTheConsumerClosed() throws JMSException {
        Queue queue = filled("a", "b");
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "a");
        consumer.close();
        session.commit();
        session.close();
        expectLeft(queue, "b");
    }

    @Case
    void receiveAndSendAreAtomic() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        Queue output = session.createQueue(unique + "-output");
        MessageConsumer consumer = session.createConsumer(filled("a"));
        send(session, output, text(receive(consumer)) + "1");
        session.rollback();
        send(session, output, text(receive(consumer)) + "2");
        session.commit();
        expectLeft(output, "a2");
        expectNothing(consumer);
    }

    @Case
    void emptyTransactions() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        session.commit();
        session.rollback();
        send(session, queue(session), "a");
        session.commit();
        expectLeft(queue(session), "a");
    }

    @Case
    void largeMessageIsRolledBack() throws JMSException {
        String large = "x".repeat(1_500_000);
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(filled("a", large, large));
        expect(consumer, "a");
        session.rollback();
        expect(consumer, "a", large);
        session.rollback();
        expect(consumer, "a", large, large);
        session.commit();
    }

    /** The settings give addresses under "poison." three attempts, 200 ms apart. */
    @Case
    void poisonIsDeadLettered() throws JMSException {
        Session session = session(Session.SESSION_TRANSACTED);
        Queue queue = session.createQueue("poison." + unique);
        Message message = session.createTextMessage("bad");
        message.setStringProperty("owner", unique);
        session.createProducer(queue).send(message);
        session.commit();
        MessageConsumer consumer = session.createConsumer(queue);
        for (int attempt = 1; attempt <= 3; attempt++) {
            equal(attempt, deliveries(expect(consumer, "bad")));
            session.rollback();
        }
        Message dead = expect(session().createConsumer(session.createQueue("DEAD"), "owner = '" + unique + "'"), "bad");
        equal(message.getJMSMessageID(), dead.getJMSMessageID());
        expectNothing(consumer);
    }
}
