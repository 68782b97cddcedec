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
import java.util.ArrayList;
import java.util.List;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Clients whose story needs a broker restart, users or another protocol. Arguments: the story and the URL. */
final class ClassicProgram extends Program {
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

    private void run(String[] arguments) throws Exception {
        url = arguments[1];
        factory = new ClassicFactory(url);
        switch (arguments[0]) {
            case "recover-xa" -> recoverXa();
            case "failover" -> failover();
            case "send-through" -> sendThrough();
            case "security" -> security();
            case "mirror" -> mirror();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }

    public static void main(String[] arguments) {
        play(() -> new ClassicProgram().run(arguments));
    }
}
