import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XASession;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Clients whose story needs a broker restart, users or another protocol. Arguments: the story and the URL. */
final class ClassicProgram extends Cases {
    /** Tells the test, and waits for its word to go on. */
    private static void pause() throws Exception {
        System.out.println("paused");
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readLine();
    }

    private XASession xaSession() throws JMSException {
        XAConnection connection = closeLater(((XAConnectionFactory) factory).createXAConnection());
        connection.start();
        return connection.createXASession();
    }

    private void recoverXa() throws Exception {
        Queue queue = filled("a", "b");
        XASession session = xaSession();
        MessageConsumer consumer = session.createConsumer(queue);
        for (String text : List.of("a", "b")) {
            session.getXAResource().start(new Branch(text), XAResource.TMNOFLAGS);
            expect(consumer, text);
            send(session, queue, "after " + text);
            session.getXAResource().end(new Branch(text), XAResource.TMSUCCESS);
            session.getXAResource().prepare(new Branch(text));
        }
        pause();
        XAResource resource = xaSession().getXAResource();
        check(new Branch("a").isInDoubt(resource) && new Branch("b").isInDoubt(resource), "a branch is lost");
        expectLeft(queue);
        resource.commit(new Branch("a"), false);
        expectLeft(queue, "after a");
        resource.rollback(new Branch("b"));
        expectLeft(queue, "b");
        equal(0, resource.recover(XAResource.TMSTARTRSCAN).length);
    }

    private void failover() throws Exception {
        Connection connection = connect(factory, unique);
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        List<Destination> destinations = List.of(queue(session), topic(session), session.createTemporaryQueue());
        List<MessageConsumer> consumers = new ArrayList<>();
        for (Destination destination : destinations) {
            consumers.add(session.createConsumer(destination));
        }
        Queue taken = session.createQueue("taken");
        send(session, taken, "in");
        Session worker = session(connection, Session.SESSION_TRANSACTED);
        MessageConsumer working = worker.createConsumer(taken);
        expect(working, "in");
        Session sender = session(connection, Session.SESSION_TRANSACTED);
        send(sender, session.createQueue("pending"), "replayed");
        pause();
        for (int i = 0; i < destinations.size(); i++) {
            send(session, destinations.get(i), "back");
            expect(consumers.get(i), "back");
        }
        sender.commit();
        expectLeft(session.createQueue("pending"), "replayed");
        raises(TransactionRolledBackException.class, worker::commit);
        equal(true, expect(working, "in").getJMSRedelivered());
        worker.commit();
        expectNothing(working);
        worker.close();
        expectLeft(taken);
    }

    /** Sends all the while that the test restarts the broker or cuts the connection. */
    private void sendThrough() throws Exception {
        Session session = session();
        MessageProducer producer = session.createProducer(session.createQueue("work"));
        int sent = 0;
        while (sent == 0 || System.in.available() == 0) {
            producer.send(session.createTextMessage(Integer.toString(sent++)));
        }
        System.out.println(sent);
    }

    private void security() throws Exception {
        factory = new ActiveMQConnectionFactory(url);
        raises(JMSSecurityException.class, () -> factory.createConnection("app", "wrong").start());
        raises(JMSSecurityException.class, () -> factory.createConnection().start());
        Connection connection = closeLater(factory.createConnection("app", "secret"));
        connection.start();
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        Queue closed = session.createQueue("q.closed");
        raises(JMSSecurityException.class, () -> session.createConsumer(closed));
        raises(JMSSecurityException.class, () -> session.createProducer(closed));
        raises(JMSSecurityException.class, () -> session.createProducer(null).send(closed, session.createMessage()));
        send(session, session.createQueue("q.open"), "allowed");
        MessageConsumer all = session.createConsumer(session.createQueue("q.>"));
        expect(all, "allowed");
        expectNothing(all);
    }

    /** Answers each request with its own body, written anew, until one has none. */
    private void mirror() throws JMSException {
        Session session = session();
        MessageConsumer consumer = session.createConsumer(session.createQueue("requests"));
        for (Message request = receive(consumer); request.getJMSReplyTo() != null; request = receive(consumer)) {
            Message reply = copy(session, request);
            reply.setJMSCorrelationID(request.getJMSMessageID());
            session.createProducer(request.getJMSReplyTo()).send(reply);
        }
    }

    private static Message copy(Session session, Message request) throws JMSException {
        if (request instanceof MapMessage map) {
            MapMessage reply = session.createMapMessage();
            for (var names = map.getMapNames(); names.hasMoreElements();) {
                String name = (String) names.nextElement();
                reply.setObject(name, map.getObject(name));
            }
            return reply;
        }
        if (request instanceof StreamMessage stream) {
            StreamMessage reply = session.createStreamMessage();
            for (int i = 0; i < request.getIntProperty("items"); i++) {
                reply.writeObject(stream.readObject());
            }
            return reply;
        }
        if (request instanceof ObjectMessage object) {
            return session.createObjectMessage(object.getObject());
        }
        return session.createTextMessage(text(request));
    }

    public static void main(String[] arguments) {
        ClassicProgram program = new ClassicProgram();
        program.url = arguments[1];
        program.factory = new ClassicFactory(program.url);
        int status = 0;
        try {
            switch (arguments[0]) {
                case "recover-xa" -> program.recoverXa();
                case "failover" -> program.failover();
                case "send-through" -> program.sendThrough();
                case "security" -> program.security();
                case "mirror" -> program.mirror();
                default -> throw new IllegalArgumentException(arguments[0]);
            }
        } catch (Exception | AssertionError e) {
            e.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }
}
