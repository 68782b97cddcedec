import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import java.util.zip.CheckedOutputStream;
import org.apache.activemq.artemis.api.core.client.FailoverEventType;
import org.apache.activemq.artemis.jms.client.ActiveMQConnection;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;

/** Clients whose story needs a broker restart, a crash or a small heap. Arguments: the story, the URL, and more. */
final class CoreProgram extends Program {
    private static final int HALTED = 9;

    private void fill() throws JMSException {
        String[] texts = numbers(100);
        texts[40] = "killer";
        Session session = session(Session.SESSION_TRANSACTED);
        send(session, session.createQueue("work"), texts);
        session.commit();
    }

    /** Works until the queue is empty, or halts inside the listener. */
    private void work(int mode) throws Exception {
        Connection connection = connect();
        Session session = session(connection, mode);
        session.createConsumer(session.createQueue("work")).setMessageListener(message -> unchecked(() -> {
            if (text(message).equals("killer")) {
                Runtime.getRuntime().halt(HALTED);
            }
            System.out.println(text(message));
            if (mode == Session.SESSION_TRANSACTED) {
                session.commit();
            }
        }));
        awaitTest();
    }

    private void reconnect() throws Exception {
        Connection connection = connect(factory, unique);
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        ((ActiveMQConnection) connection).setFailoverListener(event -> {
            if (event == FailoverEventType.FAILOVER_COMPLETED) {
                events.add("reconnected");
            }
        });
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        Session transacted = session(connection, Session.SESSION_TRANSACTED);
        List<Destination> destinations = List.of(queue(session), topic(session), session.createTemporaryQueue());
        List<MessageConsumer> consumers = new ArrayList<>();
        for (Destination destination : destinations) {
            consumers.add(session.createConsumer(destination));
        }
        MessageConsumer shared = session.createSharedConsumer(topic(session), "shared");
        send(transacted, queue(session), "uncommitted");
        pause();
        take(events);
        raises(JMSException.class, transacted::commit);
        for (int i = 0; i < destinations.size(); i++) {
            send(session, destinations.get(i), numbers(30));
            expect(consumers.get(i), numbers(30));
        }
        expect(shared, numbers(30));
        raises(InvalidClientIDException.class, () -> connect(factory, unique));
    }

    /** So many bytes, of which every 4096th is random. */
    private static InputStream body(long size) {
        return new InputStream() {
            private final Random random = new Random(1);
            private long left = size;

            @Override
            public int read() {
                throw new UnsupportedOperationException();
            }

            @Override
            public int read(byte[] bytes, int offset, int length) {
                int count = (int) Math.min(length, left);
                for (int i = 0; i < count; i += 4096) {
                    bytes[offset + i] = (byte) random.nextInt();
                }
                left -= count;
                return count == 0 ? -1 : count;
            }
        };
    }

    private void stream(long size) throws Exception {
        Session session = session();
        CheckedInputStream input = new CheckedInputStream(body(size), new CRC32());
        BytesMessage message = session.createBytesMessage();
        message.setObjectProperty("JMS_AMQ_InputStream", input);
        session.createProducer(queue(session)).send(message);

        BytesMessage received = (BytesMessage) receive(session.createConsumer(queue(session)));
        equal(size, received.getBodyLength());
        // The broker must wait for credit meanwhile, since the body would not fit this heap.
        Thread.sleep(500);
        CheckedOutputStream output = new CheckedOutputStream(OutputStream.nullOutputStream(), new CRC32());
        received.setObjectProperty("JMS_AMQ_SaveStream", output);
        equal(input.getChecksum().getValue(), output.getChecksum().getValue());
    }

    private void logIn() throws Exception {
        raises(JMSSecurityException.class, () -> factory.createConnection("reader", "wrong"));
        raises(JMSSecurityException.class, factory::createConnection);
        Session session = session(closeLater(factory.createConnection("reader", "secret")), Session.AUTO_ACKNOWLEDGE);
        Queue queue = session.createQueue("work");
        session.createConsumer(queue);
        raises(JMSSecurityException.class, () -> send(session, queue, "denied"));
        raises(JMSSecurityException.class, session::createTemporaryQueue);
        raises(JMSSecurityException.class, () -> send(session, session.createQueue("activemq.management"), "[]"));

        Connection connection = closeLater(factory.createConnection("reader", "secret"));
        Session transacted = session(connection, Session.SESSION_TRANSACTED);
        send(transacted, queue, "denied without an answer");
        raises(JMSException.class, transacted::commit);
    }

    private void run(String[] arguments) throws Exception {
        url = arguments[1];
        factory = new ActiveMQConnectionFactory(url);
        switch (arguments[0]) {
            case "fill" -> fill();
            case "work" -> work(Integer.parseInt(arguments[2]));
            case "recover-xa" -> recoverXa();
            case "reconnect" -> reconnect();
            case "stream" -> stream(Long.parseLong(arguments[2]));
            case "log-in" -> logIn();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
        closeAll();
    }

    public static void main(String[] arguments) {
        play(() -> new CoreProgram().run(arguments));
    }
}
