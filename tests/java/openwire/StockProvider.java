import jakarta.jms.ConnectionFactory;
import org.apache.activemq.ActiveMQConnectionFactory;

/** The ActiveMQ Classic client as it comes, with its own six redeliveries. */
public final class StockProvider implements JmsProvider {
    @Override
    public ConnectionFactory factory(String host, int port, int prefetch) {
        return new ActiveMQConnectionFactory("tcp://" + host + ":" + port);
    }
}
