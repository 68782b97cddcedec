import jakarta.jms.ConnectionFactory;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Qpid JMS, for JmsDriver. */
public final class QpidProvider implements JmsProvider {
    @Override
    public ConnectionFactory factory(String host, int port, int prefetch) {
        // It refills its credit when it hands a message over, so that only pulling holds it to one.
        int buffered = prefetch == 1 ? 0 : prefetch;
        return new JmsConnectionFactory(
            "amqp://" + host + ":" + port + "?jms.forceSyncSend=true&jms.prefetchPolicy.all=" + buffered);
    }
}
