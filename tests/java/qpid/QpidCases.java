import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import java.util.Collections;
import org.apache.qpid.jms.JmsConnectionFactory;

/** What only Qpid JMS does. On "strict.#" a release counts as a failure, and one failure is the last. */
final class QpidCases extends Cases {
    private static final String ACK_TYPE = "JMS_AMQP_ACK_TYPE";
    private static final int REJECTED = 2;
    private static final int RELEASED = 3;
    private static final int MODIFIED_FAILED = 4;

    private Connection connectWith(String options) throws JMSException {
        return connect(new JmsConnectionFactory(url + "?" + options), null);
    }

    private Queue strictQueue(int messages) throws JMSException {
        Session session = session();
        Queue queue = session.createQueue("strict." + unique);
        send(session, queue, numbers(messages));
        return queue;
    }

    private static void settle(Message message, int outcome) throws JMSException {
        message.setIntProperty(ACK_TYPE, outcome);
        message.acknowledge();
    }

    private void expectUntouched(Queue queue, int first, int end) throws JMSException {
        MessageConsumer consumer = session().createConsumer(queue);
        for (int i = first; i < end; i++) {
            equal(1, deliveries(expect(consumer, Integer.toString(i))));
        }
        expectNothing(consumer);
        consumer.close();
    }

    /** Qpid JMS releases such a message, so only count-release can end its retries. */
    @Case
    void listenerThatThrowsReleases() throws JMSException {
        Queue queue = strictQueue(1);
        session().createConsumer(queue).setMessageListener(message -> {
            throw new IllegalArgumentException("refused");
        });
        Session session = session();
        Message dead = expect(session.createConsumer(session.createQueue("DLQ." + queue.getQueueName())), "0");
        equal("attempts", dead.getStringProperty("_RP_CAUSE"));
    }

    @Case
    void outcomesByAckType() throws JMSException {
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(filled("a"));
        settle(receive(consumer), RELEASED);
        Message again = receive(consumer);
        equal(1, deliveries(again));
        settle(again, MODIFIED_FAILED);
        again = receive(consumer);
        equal(2, deliveries(again));
        settle(again, REJECTED);
        Message dead = expect(session.createConsumer(session.createQueue("DLQ." + unique)), "a");
        equal("rejected", dead.getStringProperty("_RP_CAUSE"));
        equal(unique, dead.getStringProperty("_AMQ_ORIG_QUEUE"));
    }

    @Case
    void rollbackChargesOnlyWhatWasSeen() throws JMSException {
        Queue queue = strictQueue(20);
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "0");
        session.rollback();
        consumer.close();
        expectUntouched(queue, 1, 20);
    }

    /** With a prefetch below the backlog the link has no credit left, and with one above it has. */
    @Case
    void closeInsideTransactionChargesNothing() throws JMSException {
        for (int prefetch : new int[] {10, 1000}) {
            Queue queue = strictQueue(20);
            Session session = session(connectWith("jms.prefetchPolicy.all=" + prefetch), Session.SESSION_TRANSACTED);
            MessageConsumer consumer = session.createConsumer(queue);
            expect(consumer, "0");
            consumer.close();
            session.commit();
            expectUntouched(queue, 1, 20);
        }
    }

    @Case
    void closeBeforeAcknowledgeChargesNothing() throws JMSException {
        Queue queue = strictQueue(20);
        MessageConsumer consumer = session(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        Message first = expect(consumer, "0");
        consumer.close();
        first.acknowledge();
        expectUntouched(queue, 1, 20);
    }

    @Case
    void closingTheConnectionChargesNoPrefetch() throws JMSException {
        for (int mode : new int[] {Session.AUTO_ACKNOWLEDGE, Session.CLIENT_ACKNOWLEDGE, Session.SESSION_TRANSACTED}) {
            Queue queue = strictQueue(20);
            Connection connection = connect();
            expect(session(connection, mode).createConsumer(queue), "0");
            connection.close();
            expectUntouched(queue, 1, 20);
        }
    }

    @Case
    void pullingWithoutPrefetch() throws JMSException {
        Queue queue = filled("a", "b");
        MessageConsumer consumer =
            session(connectWith("jms.prefetchPolicy.all=0"), Session.AUTO_ACKNOWLEDGE).createConsumer(queue);
        equal("a", text(consumer.receiveNoWait()));
        expectLeft(queue, "b");
        equal(null, consumer.receiveNoWait());
    }

    @Case
    void browsingMoreThanTheSocketHolds() throws JMSException {
        Queue queue = filled(Collections.nCopies(60, "x".repeat(200_000)).toArray(new String[0]));
        QueueBrowser browser =
            session(connectWith("jms.prefetchPolicy.all=50"), Session.AUTO_ACKNOWLEDGE).createBrowser(queue);
        int count = 0;
        for (var messages = browser.getEnumeration(); messages.hasMoreElements(); messages.nextElement()) {
            count++;
        }
        equal(60, count);
    }

    @Case
    void presettledAndWithoutSasl() throws JMSException {
        Session session =
            session(connectWith("amqp.saslLayer=false&jms.presettlePolicy.presettleAll=true"), Session.AUTO_ACKNOWLEDGE);
        equal("a", text(echo(session, session.createTextMessage("a"))));
        expectLeft(queue(session));
    }

    @Case
    void expiryInThePrefetchIsNoFailure() throws Exception {
        Session session = session();
        Queue queue = session.createQueue("stale." + unique);
        MessageConsumer consumer = session.createConsumer(queue);
        MessageProducer producer = session.createProducer(queue);
        producer.setTimeToLive(300);
        producer.send(session.createTextMessage("stale"));
        Thread.sleep(350);
        equal(null, consumer.receiveNoWait());
        equal("expired", expect(session.createConsumer(session.createQueue("STALE")), "stale").getStringProperty("_RP_CAUSE"));
    }
}
