package example;

import jakarta.jms.JMSException;
import jakarta.jms.TextMessage;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.Header;

/** A Spring Boot application with nothing set but the broker's URL. It prints what its listeners saw. */
@SpringBootApplication(proxyBeanMethods = false)
public class Orders {
    private static final BlockingQueue<String> EVENTS = new LinkedBlockingQueue<>();
    private static final int EXPECTED_EVENTS = 7;

    @JmsListener(destination = "orders")
    void order(String order, @Header("JMSXDeliveryCount") int attempt) {
        EVENTS.add(order + " " + attempt);
        if (order.equals("poison") || order.equals("flaky") && attempt == 1) {
            throw new IllegalStateException("a deliberate failure");
        }
    }

    @JmsListener(destination = "DLQ")
    void dead(String order, @Header("_AMQ_ORIG_QUEUE") String origin) {
        EVENTS.add("dead " + order + " from " + origin);
    }

    @JmsListener(destination = "quotes")
    String quote(String item) {
        return "price of " + item;
    }

    public static void main(String[] arguments) throws InterruptedException, JMSException {
        try (ConfigurableApplicationContext context = SpringApplication.run(Orders.class, arguments)) {
            JmsTemplate template = context.getBean(JmsTemplate.class);
            for (String order : List.of("poison", "flaky", "good")) {
                template.convertAndSend("orders", order);
            }
            for (int i = 0; i < EXPECTED_EVENTS; i++) {
                System.out.println("saw " + EVENTS.poll(60, TimeUnit.SECONDS));
            }
            TextMessage reply = (TextMessage) template.sendAndReceive("quotes", s -> s.createTextMessage("tea"));
            System.out.println("saw " + reply.getText());
        }
    }
}
