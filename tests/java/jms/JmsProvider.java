import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;

/** All that differs between JMS libraries. An implementation is public and has no constructor arguments. */
public interface JmsProvider {
    /** A factory whose sends wait for the broker, and whose consumers hold about {@code prefetch} messages. */
    ConnectionFactory factory(String host, int port, int prefetch) throws JMSException;

    /** The mode of a consumer's session. */
    default int sessionMode() {
        return Session.SESSION_TRANSACTED;
    }

    /** The outcome is "ack", "fail", "reject" or "release". The reason may be null. */
    default void settle(Session session, Message message, String outcome, String reason) throws JMSException {
        switch (outcome) {
            case "ack" -> session.commit();
            case "fail" -> session.rollback();
            default -> throw new JMSException("JMS has no " + outcome);
        }
    }

    /** The name that Core has for a property of a received message. */
    default String propertyName(String name) {
        return name;
    }
}
