import jakarta.jms.Connection;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.XAConnection;
import jakarta.jms.XASession;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;

/**
 * The broker's limit against the client's RedeliveryPolicy, whose own limit is 7 attempts. Addresses under
 * "limitN." have N attempts, and those under "poison." have three, 200 ms apart.
 */
final class RetryCases extends Cases {
    private static final String BOOM = "the database is down";
    private static final String THROWN = "java.lang.IllegalArgumentException: " + BOOM;
    private static final String NO_RETRIES = "&jms.redeliveryPolicy.maximumRedeliveries=0";

    private final BlockingQueue<Integer> attempts = new LinkedBlockingQueue<>();
    private final BlockingQueue<JMSException> reports = new LinkedBlockingQueue<>();
    private Queue queue;

    private void sendOwned(String text) throws JMSException {
        Session session = session();
        Message message = session.createTextMessage(text);
        message.setStringProperty("owner", unique);
        session.createProducer(queue).send(message);
    }

    /** Fills the queue with one message, and returns a session to take it. */
    private Session start(String prefix, String clientUrl, int mode) throws JMSException {
        queue = session().createQueue(prefix + "." + unique);
        sendOwned("bad");
        Connection connection = connect(new ActiveMQConnectionFactory(clientUrl), null);
        connection.setExceptionListener(reports::add);
        return session(connection, mode);
    }

    private String stockUrl() {
        return url.substring(0, url.indexOf('?'));
    }

    /** The client's second retry waits so long that it cannot overtake the order to close. */
    private String patientUrl() {
        return stockUrl() + "?jms.redeliveryPolicy.redeliveryDelay=" + 2 * PATIENCE_MS;
    }

    private MessageConsumer deadLetters() throws JMSException {
        Session session = session();
        return session.createConsumer(session.createQueue("DEAD"), "owner = '" + unique + "'");
    }

    private void failAlways(Session session) throws JMSException {
        int mode = session.getAcknowledgeMode();
        session.createConsumer(queue).setMessageListener(message -> {
            unchecked(() -> attempts.add(deliveries(message)));
            switch (mode) {
                case Session.SESSION_TRANSACTED -> unchecked(session::rollback);
                case Session.CLIENT_ACKNOWLEDGE -> unchecked(session::recover);
                default -> throw new IllegalArgumentException(BOOM);
            }
        });
    }

    /** The application had exactly this many attempts, and the dead letter agrees. */
    private Message expectDead(int limit) throws Exception {
        Message dead = expect(deadLetters(), "bad");
        equal("attempts", dead.getStringProperty("_RP_CAUSE"));
        equal(limit, dead.getIntProperty("_RP_FAILURES"));
        equal((long) limit, dead.getStringProperty("_RP_HISTORY").lines().count());
        expectLeft(queue);
        for (int attempt = 1; attempt <= limit; attempt++) {
            equal(attempt, take(attempts));
        }
        equal(null, attempts.peek());
        return dead;
    }

    private void endsTheRetries(int mode) throws Exception {
        failAlways(start("limit2", patientUrl(), mode));
        expectDead(2);
        check(take(reports).getMessage().contains("max-delivery-attempts"), "the application is not told why");
    }

    private Message outlastsTheClient(String clientUrl, int mode) throws Exception {
        failAlways(start("limit9", clientUrl, mode));
        Message dead = expectDead(9);
        equal(null, reports.peek());
        return dead;
    }

    @Case
    void lowerLimitTransacted() throws Exception {
        endsTheRetries(Session.SESSION_TRANSACTED);
    }

    @Case
    void lowerLimitListener() throws Exception {
        endsTheRetries(Session.AUTO_ACKNOWLEDGE);
    }

    @Case
    void lowerLimitRecover() throws Exception {
        endsTheRetries(Session.CLIENT_ACKNOWLEDGE);
    }

    @Case
    void lowerLimitAgainstEndlessRetries() throws Exception {
        failAlways(start("limit2", patientUrl() + "&jms.redeliveryPolicy.maximumRedeliveries=-1",
            Session.SESSION_TRANSACTED));
        expectDead(2);
    }

    @Case
    void higherLimitTransacted() throws Exception {
        equal("Delivery[9] exceeds redelivery policy limit",
            outlastsTheClient(url, Session.SESSION_TRANSACTED).getStringProperty("_RP_REASON"));
    }

    @Case
    void higherLimitListener() throws Exception {
        equal(THROWN, outlastsTheClient(url, Session.AUTO_ACKNOWLEDGE).getStringProperty("_RP_REASON"));
    }

    @Case
    void higherLimitRecover() throws Exception {
        outlastsTheClient(url, Session.CLIENT_ACKNOWLEDGE);
    }

    @Case
    void higherLimitWithTheDuplicateAudit() throws Exception {
        outlastsTheClient("failover:(" + stockUrl() + ")" + url.substring(url.indexOf('?')),
            Session.SESSION_TRANSACTED);
    }

    /** Addresses under "slow." have an ack-timeout. The client's audit spans the consumers of a connection. */
    @Case
    void whatComesBackIsNoDuplicate() throws Exception {
        Session session = start("slow", "failover:(" + stockUrl() + ")", Session.CLIENT_ACKNOWLEDGE);
        String id = expect(session.createConsumer(queue), "bad").getJMSMessageID();
        Message again = expect(session.createConsumer(queue), "bad");
        equal(id, again.getJMSMessageID());
        equal(true, again.getJMSRedelivered());
    }

    @Case
    void higherLimitWithNonBlockingRedelivery() throws Exception {
        outlastsTheClient(url + "&jms.nonBlockingRedelivery=true", Session.SESSION_TRANSACTED);
    }

    @Case
    void succeedsAfterTheClientGaveUp() throws Exception {
        Session session = start("limit9", url, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        for (int attempt = 1; attempt < 9; attempt++) {
            equal(attempt, deliveries(expect(consumer, "bad")));
            session.rollback();
        }
        equal(9, deliveries(expect(consumer, "bad")));
        session.commit();
        session.close();
        expectLeft(queue);
        expectNothing(deadLetters());
    }

    /** Without a wait, the client's retry races with the order to close. Either may win, but not both. */
    @Case
    void neverBothSucceedsAndDies() throws Exception {
        Session session = start("limit2", stockUrl() + "?jms.redeliveryPolicy.initialRedeliveryDelay=0"
            + "&jms.redeliveryPolicy.redeliveryDelay=0", Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        for (int attempt = 1; attempt <= 2; attempt++) {
            expect(consumer, "bad");
            session.rollback();
        }
        boolean succeeded = false;
        try {
            if (consumer.receiveNoWait() != null) {
                session.commit();
                succeeded = true;
            }
        } catch (IllegalStateException | TransactionRolledBackException closed) {
            check(take(reports) != null, "the application is not told why");
        }
        session.close();
        if (succeeded) {
            expectNothing(deadLetters());
        } else {
            expect(deadLetters(), "bad");
        }
    }

    private void exactPolicy(int mode) throws Exception {
        Session session = start("poison", url + NO_RETRIES, mode);
        long started = System.nanoTime();
        failAlways(session);
        expect(deadLetters(), "bad");
        check(System.nanoTime() - started >= 2 * 200_000_000L, "the broker's waits were cut short");
        equal(List.of(1, 2, 3), List.copyOf(attempts));
        equal(null, reports.peek());
        sendOwned("next");
        for (int expected : List.of(1, 2, 3, 1)) {
            equal(expected, take(attempts));
        }
    }

    @Case
    void withoutClientRetriesTransacted() throws Exception {
        exactPolicy(Session.SESSION_TRANSACTED);
    }

    @Case
    void withoutClientRetriesListener() throws Exception {
        exactPolicy(Session.AUTO_ACKNOWLEDGE);
    }

    @Case
    void withoutClientRetriesRecover() throws Exception {
        exactPolicy(Session.CLIENT_ACKNOWLEDGE);
    }

    /** Spring's container without caching does this. */
    @Case
    void aNewConsumerForEachAttempt() throws Exception {
        Session session = start("limit9", url, Session.SESSION_TRANSACTED);
        for (int attempt = 1; attempt <= 9; attempt++) {
            MessageConsumer consumer = session.createConsumer(queue);
            attempts.add(deliveries(expect(consumer, "bad")));
            consumer.close();
            session.rollback();
        }
        expectDead(9);
    }

    @Case
    void aBatchFailsTogether() throws Exception {
        Session session = start("limit9", url, Session.SESSION_TRANSACTED);
        sendOwned("second");
        MessageConsumer consumer = session.createConsumer(queue);
        for (int attempt = 1; attempt <= 9; attempt++) {
            equal(attempt, deliveries(expect(consumer, "bad")));
            equal(attempt, deliveries(expect(consumer, "second")));
            session.rollback();
        }
        equal(9, expect(deadLetters(), "bad", "second").getIntProperty("_RP_FAILURES"));
        expectNothing(consumer);
    }

    /** The transaction manager may end a branch through any connection. */
    @Case
    void xaRollbackLeavesOneCopy() throws Exception {
        queue = session().createQueue("limit9." + unique);
        sendOwned("bad");
        XAConnection connection = closeLater(new ActiveMQXAConnectionFactory(url).createXAConnection());
        connection.start();
        XASession session = connection.createXASession();
        XAResource other = closeLater(new ActiveMQXAConnectionFactory(url).createXAConnection())
            .createXASession().getXAResource();
        MessageConsumer consumer = session.createConsumer(queue);
        for (int attempt = 1; attempt <= 9; attempt++) {
            Branch xid = new Branch(unique + attempt);
            session.getXAResource().start(xid, XAResource.TMNOFLAGS);
            attempts.add(deliveries(expect(consumer, "bad")));
            session.getXAResource().end(xid, XAResource.TMSUCCESS);
            if (attempt % 2 == 0) {
                other.prepare(xid);
            }
            (attempt % 3 == 0 ? session.getXAResource() : other).rollback(xid);
        }
        expectDead(9);
        expectNothing(consumer);
    }

    @Case
    void aFailedCommitIsOneFailure() throws Exception {
        Session session = start("limit9", url, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "bad");
        Message refused = session.createMessage();
        refused.setStringProperty("AMQ_SCHEDULED_CRON", "* * * * *");
        session.createProducer(queue).send(refused);
        raises(TransactionRolledBackException.class, session::commit);
        equal(2, deliveries(expect(consumer, "bad")));
        session.commit();
        expectNothing(consumer);
        session.close();
        expectLeft(queue);
    }

    /** A connection reports only the latest delivery that any of its consumers has passed on. */
    @Case
    void aCleanStopChargesNoPrefetch() throws Exception {
        Connection connection = connect();
        Session idle = session(connection, Session.AUTO_ACKNOWLEDGE);
        Queue waiting = filled("a", "b");
        idle.createConsumer(waiting);
        Session busy = session(connection, Session.CLIENT_ACKNOWLEDGE);
        Queue other = busy.createQueue(unique + "-other");
        send(busy, other, "seen", "unseen");
        expect(busy.createConsumer(other), "seen");
        connection.close();
        MessageConsumer consumer = session().createConsumer(waiting);
        equal(1, deliveries(expect(consumer, "a")));
        equal(1, deliveries(expect(consumer, "b")));
        consumer = session().createConsumer(other);
        equal(2, deliveries(expect(consumer, "seen")));
        equal(1, deliveries(expect(consumer, "unseen")));
    }
}
