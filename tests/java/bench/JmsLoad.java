import jakarta.jms.BytesMessage;
import jakarta.jms.CompletionListener;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;

/**
 * Load from the real Core and OpenWire clients: one producer with a window of unconfirmed sends, and one listener
 * that checks every byte and the order. Each line of input is one run: "core" or "openwire", port, queue, durable
 * (0 or 1), size, window, backlog and milliseconds. Any fault ends the process.
 */
public final class JmsLoad implements CompletionListener, AsyncCallback {
    private static final int PATIENCE_SECONDS = 20;
    /** A body opens with its run and its number. */
    private static final int STAMP_BYTES = 16;

    private final long run = new Random().nextLong();
    private final byte[] model;
    private final byte[] arrived;
    private final int windowSize;
    private final int backlogSize;
    private final Semaphore window;
    private final Semaphore backlog;
    private long received;

    private JmsLoad(int size, int windowSize, int backlogSize) {
        model = new byte[size];
        arrived = new byte[size];
        new Random(1).nextBytes(model);
        this.windowSize = windowSize;
        this.backlogSize = backlogSize;
        window = new Semaphore(windowSize);
        backlog = new Semaphore(backlogSize);
    }

    private static void die(Object why) {
        System.out.println(why);
        Runtime.getRuntime().halt(1);
    }

    @Override
    public void onCompletion(Message message) {
        window.release();
    }

    @Override
    public void onSuccess() {
        window.release();
    }

    @Override
    public void onException(Message message, Exception exception) {
        die(exception);
    }

    @Override
    public void onException(JMSException exception) {
        die(exception);
    }

    private void receive(Message message) {
        try {
            BytesMessage bytes = (BytesMessage) message;
            bytes.readBytes(arrived);
            ByteBuffer stamp = ByteBuffer.wrap(arrived);
            if (bytes.getBodyLength() != model.length
                || !Arrays.equals(arrived, STAMP_BYTES, model.length, model, STAMP_BYTES, model.length)) {
                die("a message is damaged");
            }
            if (stamp.getLong() != run) {
                return;
            }
            if (stamp.getLong() != received++) {
                die("message " + (received - 1) + " did not come in its turn");
            }
            backlog.release();
        } catch (JMSException exception) {
            die(exception);
        }
    }

    private static void take(Semaphore semaphore, int count) throws InterruptedException {
        if (!semaphore.tryAcquire(count, PATIENCE_SECONDS, TimeUnit.SECONDS)) {
            die("the broker is silent");
        }
    }

    private static long cpuNanos() {
        return ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class).getProcessCpuTime();
    }

    private void produce(Session session, MessageProducer producer, long nanos) throws Exception {
        byte[] body = model.clone();
        System.out.println("started");
        long cpu = cpuNanos();
        long start = System.nanoTime();
        long sent = 0;
        for (; System.nanoTime() - start < nanos; sent++) {
            take(window, 1);
            take(backlog, 1);
            ByteBuffer.wrap(body).putLong(run).putLong(sent);
            BytesMessage message = session.createBytesMessage();
            message.writeBytes(body);
            if (producer instanceof ActiveMQMessageProducer classic) {
                classic.send(message, (AsyncCallback) this);
            } else {
                producer.send(message, this);
            }
        }
        take(window, windowSize);
        take(backlog, backlogSize);
        System.out.printf(Locale.ROOT, "{\"acknowledged\": %d, \"seconds\": %f, \"client_cpu_seconds\": %f}%n", sent,
            (System.nanoTime() - start) / 1e9, (cpuNanos() - cpu) / 1e9);
    }

    private void play(ConnectionFactory factory, String queue, boolean durable, long nanos) throws Exception {
        try (Connection sending = factory.createConnection(); Connection receiving = factory.createConnection()) {
            Session listening = receiving.createSession(false, Session.AUTO_ACKNOWLEDGE);
            listening.createConsumer(listening.createQueue(queue)).setMessageListener(this::receive);
            receiving.start();
            Session session = sending.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageProducer producer = session.createProducer(session.createQueue(queue));
            producer.setDeliveryMode(durable ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
            produce(session, producer, nanos);
        }
    }

    /** Without a confirmation window, Core reports a send as complete before the broker has seen it. */
    private static ConnectionFactory factory(String library, String port) {
        String url = "tcp://127.0.0.1:" + port;
        return library.equals("core")
            ? new org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory(url + "?confirmationWindowSize=1048576")
            : new org.apache.activemq.ActiveMQConnectionFactory(url + "?jms.watchTopicAdvisories=false");
    }

    public static void main(String[] arguments) {
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                int[] numbers = Arrays.stream(words, 3, words.length).mapToInt(Integer::parseInt).toArray();
                new JmsLoad(numbers[1], numbers[2], numbers[3])
                    .play(factory(words[0], words[1]), words[2], numbers[0] != 0, numbers[4] * 1_000_000L);
                System.out.println("closed");
            }
        } catch (Exception exception) {
            die(exception);
        }
        System.exit(0);
    }
}
