import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageListener;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.DirectMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;

/** Runs the cases that its arguments name after the host and the port, and prints how each went. */
public final class SpringAmqpCases {
    private static final long PATIENCE_MS = 60_000;

    private final CachingConnectionFactory factory;
    private final RabbitAdmin admin;
    private final RabbitTemplate template;
    private final String name;

    private SpringAmqpCases(String host, int port, String name) {
        this.name = name;
        factory = new CachingConnectionFactory(host, port);
        admin = new RabbitAdmin(factory);
        template = new RabbitTemplate(factory);
        template.setReplyTimeout(PATIENCE_MS);
    }

    private static void check(Object expected, Object actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError("expected " + expected + " but got " + actual);
        }
    }

    private static void await(BooleanSupplier condition) {
        long deadline = System.currentTimeMillis() + PATIENCE_MS;
        while (!condition.getAsBoolean()) {
            check(true, System.currentTimeMillis() < deadline);
            LockSupport.parkNanos(5_000_000);
        }
    }

    private static void listen(AbstractMessageListenerContainer container, String queue, MessageListener listener) {
        container.setQueueNames(queue);
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        container.start();
    }

    private int ready(String queue) {
        return admin.getQueueInfo(queue).getMessageCount();
    }

    private SimpleMessageListenerContainer simpleContainer() {
        SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(factory);
        container.setReceiveTimeout(20);
        return container;
    }

    void declaresAndSends() {
        Queue queue = QueueBuilder.durable(name).quorum().ttl(3_600_000).build();
        TopicExchange exchange = new TopicExchange(name);
        for (int i = 0; i < 2; i++) {
            admin.declareQueue(queue);
            admin.declareExchange(exchange);
            admin.declareBinding(BindingBuilder.bind(queue).to(exchange).with("order.*"));
        }
        template.convertAndSend(name, "order.new", "héllo");
        check("héllo", template.receiveAndConvert(name, PATIENCE_MS));
        check(null, template.receive(name));
        check(null, admin.getQueueInfo("missing"));
        check(true, admin.declareQueue().getName().startsWith("amq.gen-"));
    }

    void confirmsAndReturns() throws Exception {
        factory.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
        factory.setPublisherReturns(true);
        template.setMandatory(true);
        CorrelationData sent = new CorrelationData();
        template.convertAndSend("amq.direct", "nobody", "lost", sent);
        check(true, sent.getFuture().get(PATIENCE_MS, TimeUnit.MILLISECONDS).isAck());
        check(312, sent.getReturned().getReplyCode());
    }

    void repliesDirectly() {
        admin.declareQueue(new Queue(name));
        SimpleMessageListenerContainer server = simpleContainer();
        listen(server, name, request -> {
            MessageProperties asked = request.getMessageProperties();
            template.convertAndSend("", asked.getReplyTo(), asked.getReplyTo(), reply -> {
                reply.getMessageProperties().setCorrelationId(asked.getCorrelationId());
                return reply;
            });
        });
        check(true, template.convertSendAndReceive(name, "where to?").toString().startsWith("amq.rabbitmq.reply-to."));
        server.stop();
    }

    void rollsBack() {
        admin.declareQueue(new Queue(name));
        template.setChannelTransacted(true);
        template.execute(channel -> {
            channel.basicPublish("", name, null, new byte[1]);
            return channel.txRollback();
        });
        template.convertAndSend(name, "kept");
        check("kept", template.receiveAndConvert(name));
        check(null, template.receive(name));
    }

    private void deadLetters(AbstractMessageListenerContainer container, RuntimeException thrown, int attempts,
            String reason) {
        AtomicInteger calls = new AtomicInteger();
        admin.declareQueue(new Queue(name));
        listen(container, name, message -> {
            calls.incrementAndGet();
            throw thrown;
        });
        template.convertAndSend(name, "bad");
        Message dead = template.receive("DLQ", PATIENCE_MS);
        container.stop();
        check(attempts, calls.get());
        check(List.of(name, reason), List.of(dead.getMessageProperties().getXDeathHeader().get(0).get("queue"),
            dead.getMessageProperties().getHeader("x-first-death-reason")));
    }

    void failsThreeTimes() {
        deadLetters(simpleContainer(), new IllegalStateException(), 3, "delivery_limit");
    }

    void failsThreeTimesInATransaction() {
        SimpleMessageListenerContainer container = simpleContainer();
        container.setChannelTransacted(true);
        deadLetters(container, new IllegalStateException(), 3, "delivery_limit");
    }

    void failsThreeTimesOnTheDirectContainer() {
        deadLetters(new DirectMessageListenerContainer(factory), new IllegalStateException(), 3, "delivery_limit");
    }

    void rejects() {
        deadLetters(simpleContainer(), new AmqpRejectAndDontRequeueException("hopeless"), 1, "rejected");
    }

    /** Each container stops while it works on one message and has one more prefetched. */
    void stopsCleanly() {
        String queue = "once." + name;
        admin.declareQueue(new Queue(queue));
        AtomicInteger handled = new AtomicInteger();
        int sent = 0;
        for (int variant = 0; variant < 8; variant++) {
            AbstractMessageListenerContainer container =
                variant < 4 ? simpleContainer() : new DirectMessageListenerContainer(factory);
            container.setForceStop(variant % 2 == 1);
            container.setChannelTransacted(variant % 4 >= 2);
            for (; sent < handled.get() + 2; sent++) {
                template.convertAndSend(queue, "work");
            }
            stopWhileWorking(container, queue, handled);
            int left = sent - handled.get();
            await(() -> ready(queue) + ready("DLQ") == left);
            check(List.of(variant, 0), List.of(variant, ready("DLQ")));
        }
    }

    private void stopWhileWorking(AbstractMessageListenerContainer container, String queue, AtomicInteger handled) {
        CountDownLatch working = new CountDownLatch(1);
        listen(container, queue, message -> {
            working.countDown();
            await(() -> !container.isActive() || !container.isRunning());
            handled.incrementAndGet();
        });
        await(() -> working.getCount() == 0 && ready(queue) == 0);
        container.stop();
    }

    public static void main(String[] arguments) throws ReflectiveOperationException {
        for (String name : Arrays.copyOfRange(arguments, 2, arguments.length)) {
            SpringAmqpCases cases = new SpringAmqpCases(arguments[0], Integer.parseInt(arguments[1]), name);
            String result = "ok";
            try {
                SpringAmqpCases.class.getDeclaredMethod(name).invoke(cases);
            } catch (InvocationTargetException e) {
                result = e.getCause().toString().replace('\n', ' ');
            }
            cases.factory.destroy();
            System.out.println(name + "\t" + result);
        }
        System.exit(0);
    }
}
