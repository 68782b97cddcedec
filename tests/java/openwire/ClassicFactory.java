import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;

/** For JmsSuite, which wants both kinds of connection from one factory. Classic's XA factory has only one. */
public final class ClassicFactory extends ActiveMQXAConnectionFactory {
    private static final long serialVersionUID = 1;
    private final String url;

    public ClassicFactory(String url) {
        super(url);
        this.url = url;
    }

    @Override
    public Connection createConnection() throws JMSException {
        return new ActiveMQConnectionFactory(url).createConnection();
    }
}
