import jakarta.jms.ConnectionFactory;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;

/** The Artemis JMS client, for JmsDriver. */
public final class CoreProvider implements JmsProvider {
    /** Core's window is in bytes. This is about the frame of a short JMS message. */
    private static final int BYTES_A_MESSAGE = 400;

    @Override
    public ConnectionFactory factory(String host, int port, int prefetch) {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("tcp://" + host + ":" + port);
        factory.setConsumerWindowSize(prefetch == 1 ? 0 : prefetch * BYTES_A_MESSAGE);
        factory.setBlockOnNonDurableSend(true);
        return factory;
    }
}
