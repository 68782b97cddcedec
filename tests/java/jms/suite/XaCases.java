import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;

/** Distributed transactions. The factory must also be an XAConnectionFactory. */
final class XaCases extends Cases {
    private final Branch xid = new Branch(unique);
    private XAConnection connection;
    private XASession session;
    private XAResource resource;

    private void open() throws JMSException {
        connection = closeLater(((XAConnectionFactory) factory).createXAConnection());
        connection.start();
        session = connection.createXASession();
        resource = session.getXAResource();
    }

    /** Takes "in" from the queue and sends "out" to it, in a branch that is then ended. */
    private Queue exchange() throws JMSException, XAException {
        Queue queue = filled("in");
        open();
        resource.start(xid, XAResource.TMNOFLAGS);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "in");
        send(session, queue, "out");
        resource.end(xid, XAResource.TMSUCCESS);
        consumer.close();
        return queue;
    }

    private static void refused(int code, Action action) throws Exception {
        equal(code, raises(XAException.class, action).errorCode);
    }

    @Case
    void twoPhaseCommit() throws Exception {
        Queue queue = exchange();
        equal(XAResource.XA_OK, resource.prepare(xid));
        expectLeft(queue);
        resource.commit(xid, false);
        expectLeft(queue, "out");
    }

    @Case
    void onePhaseCommit() throws Exception {
        Queue queue = exchange();
        resource.commit(xid, true);
        expectLeft(queue, "out");
    }

    @Case
    void rollback() throws Exception {
        Queue queue = exchange();
        resource.rollback(xid);
        MessageConsumer consumer = session().createConsumer(queue);
        equal(2, deliveries(expect(consumer, "in")));
        expectNothing(consumer);
    }

    @Case
    void rollbackAfterPrepare() throws Exception {
        Queue queue = exchange();
        resource.prepare(xid);
        resource.rollback(xid);
        expectLeft(queue, "in");
    }

    @Case
    void anotherConnectionRecoversAndCommits() throws Exception {
        Queue queue = exchange();
        resource.prepare(xid);
        connection.close();
        open();
        check(xid.isInDoubt(resource), "the prepared branch is not listed");
        resource.commit(xid, false);
        check(!xid.isInDoubt(resource), "the finished branch is still listed");
        expectLeft(queue, "out");
    }

    @Case
    void suspendAndResume() throws Exception {
        Branch other = new Branch(unique + "b");
        open();
        resource.start(xid, XAResource.TMNOFLAGS);
        send(session, queue(session), "a");
        resource.end(xid, XAResource.TMSUSPEND);
        resource.start(other, XAResource.TMNOFLAGS);
        send(session, queue(session), "dropped");
        resource.end(other, XAResource.TMSUCCESS);
        resource.start(xid, XAResource.TMRESUME);
        send(session, queue(session), "b");
        resource.end(xid, XAResource.TMSUCCESS);
        resource.rollback(other);
        resource.commit(xid, true);
        expectLeft(queue(session), "a", "b");
    }

    @Case
    void secondSessionJoins() throws Exception {
        Queue queue = exchange();
        open();
        resource.start(xid, XAResource.TMJOIN);
        send(session, queue, "joined");
        resource.end(xid, XAResource.TMSUCCESS);
        resource.prepare(xid);
        resource.commit(xid, false);
        expectLeft(queue, "out", "joined");
    }

    @Case
    void unknownBranch() throws Exception {
        open();
        refused(XAException.XAER_NOTA, () -> resource.prepare(xid));
        refused(XAException.XAER_NOTA, () -> resource.commit(xid, false));
        refused(XAException.XAER_NOTA, () -> resource.rollback(xid));
    }

    @Case
    void duplicateBranch() throws Exception {
        exchange();
        XAResource first = resource;
        open();
        refused(XAException.XAER_DUPID, () -> resource.start(xid, XAResource.TMNOFLAGS));
        first.rollback(xid);
    }

    @Case
    void branchTimesOut() throws Exception {
        Queue queue = filled("in");
        open();
        resource.setTransactionTimeout(2);
        MessageConsumer consumer = session.createConsumer(queue);
        resource.start(xid, XAResource.TMNOFLAGS);
        expect(consumer, "in");
        resource.end(xid, XAResource.TMSUCCESS);
        consumer.close();
        expectLeft(queue, "in");
        raises(XAException.class, () -> resource.commit(xid, true));
    }
}
