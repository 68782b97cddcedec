import jakarta.jms.ConnectionFactory;
import org.apache.activemq.ActiveMQConnectionFactory;

/** The ActiveMQ Classic client, for JmsDriver, with the option that leaves all retries to the broker. */
public final class OpenWireProvider implements JmsProvider {
    @Override
    public ConnectionFactory factory(String host, int port, int prefetch) {
        // A transacted consumer is sent one more as it takes a message, so only a pull holds exactly one.
        return new ActiveMQConnectionFactory("tcp://" + host + ":" + port + "?jms.alwaysSyncSend=true"
            + "&jms.redeliveryPolicy.maximumRedeliveries=0&jms.prefetchPolicy.all=" + (prefetch == 1 ? 0 : prefetch));
    }
}
