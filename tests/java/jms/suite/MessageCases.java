import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Bodies, headers and properties. */
final class MessageCases extends Cases {
    private static final String UNICODE = "caf\u00e9 \u65e5\u672c \ud83d\ude00";

    private static byte[] randomBytes(int size) {
        byte[] bytes = new byte[size];
        new Random(size).nextBytes(bytes);
        return bytes;
    }

    private void echoBytes(int size) throws JMSException {
        Session session = session();
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(randomBytes(size));
        session.createProducer(queue(session)).send(message);
        BytesMessage received = (BytesMessage) receive(session.createConsumer(queue(session)));
        equal((long) size, received.getBodyLength());
        byte[] body = new byte[size];
        received.readBytes(body);
        equal(randomBytes(size), body);
    }

    @Case
    void text() throws JMSException {
        Session session = session();
        for (String text : new String[] {"plain", "", null, UNICODE, UNICODE.repeat(1000)}) {
            equal(text, text(echo(session, session.createTextMessage(text))));
        }
    }

    @Case
    void bytes() throws JMSException {
        echoBytes(1000);
    }

    @Case
    void map() throws JMSException {
        Session session = session();
        Map<String, Object> entries = Map.of("boolean", true, "byte", (byte) -1, "short", (short) -2, "int", -3,
            "long", -4L, "float", 1.5f, "double", 2.5, "char", '\u00e9', "string", UNICODE, "bytes", new byte[] {1, 2});
        MapMessage message = session.createMapMessage();
        for (Map.Entry<String, Object> entry : entries.entrySet()) {
            message.setObject(entry.getKey(), entry.getValue());
        }
        MapMessage received = (MapMessage) echo(session, message);
        for (Map.Entry<String, Object> entry : entries.entrySet()) {
            equal(entry.getValue(), received.getObject(entry.getKey()));
        }
    }

    @Case
    void stream() throws Exception {
        Session session = session();
        List<Object> items = List.of(true, (byte) 1, (short) 2, 3, 4L, 1.5f, 2.5, 'c', "short", UNICODE,
            "x".repeat(5000), new byte[] {1, 2});
        StreamMessage message = session.createStreamMessage();
        for (Object item : items) {
            message.writeObject(item);
        }
        StreamMessage received = (StreamMessage) echo(session, message);
        for (Object item : items) {
            equal(item, received.readObject());
        }
        raises(MessageEOFException.class, received::readObject);
    }

    @Case
    void object() throws JMSException {
        Session session = session();
        equal(UNICODE, ((ObjectMessage) echo(session, session.createObjectMessage(UNICODE))).getObject());
    }

    @Case
    void noBody() throws JMSException {
        Session session = session();
        Message received = echo(session, session.createMessage());
        check(!(received instanceof TextMessage || received instanceof BytesMessage), "it has gained a body");
    }

    @Case
    void typedProperties() throws JMSException {
        Session session = session();
        Map<String, Object> properties = Map.of("aBoolean", true, "aByte", (byte) -1, "aShort", (short) -2,
            "anInt", -3, "aLong", Long.MIN_VALUE, "aFloat", 1.5f, "aDouble", 2.5, "aString", UNICODE);
        Message message = session.createMessage();
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            message.setObjectProperty(property.getKey(), property.getValue());
        }
        Message received = echo(session, message);
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            equal(property.getValue(), received.getObjectProperty(property.getKey()));
        }
    }

    @Case
    void headers() throws JMSException {
        Session session = session();
        Message message = session.createTextMessage("x");
        message.setJMSCorrelationID("order-1");
        message.setJMSType("order");
        message.setJMSReplyTo(topic(session));
        session.createProducer(queue(session)).send(message, DeliveryMode.NON_PERSISTENT, 7, 600_000);
        Message received = receive(session.createConsumer(queue(session)));
        equal(message.getJMSMessageID(), received.getJMSMessageID());
        equal("order-1", received.getJMSCorrelationID());
        equal("order", received.getJMSType());
        equal(topic(session), received.getJMSReplyTo());
        equal(queue(session), received.getJMSDestination());
        equal(DeliveryMode.NON_PERSISTENT, received.getJMSDeliveryMode());
        equal(7, received.getJMSPriority());
        equal(message.getJMSTimestamp(), received.getJMSTimestamp());
        equal(message.getJMSExpiration(), received.getJMSExpiration());
        equal(false, received.getJMSRedelivered());
        equal(1, deliveries(received));
    }

    @Case
    void correlationIdOfBytes() throws JMSException {
        Session session = session();
        Message message = session.createMessage();
        message.setJMSCorrelationIDAsBytes(new byte[] {1, 2, 3});
        equal(new byte[] {1, 2, 3}, echo(session, message).getJMSCorrelationIDAsBytes());
    }

    @Case
    void forwarded() throws JMSException {
        Session session = session();
        Message message = session.createTextMessage("again");
        message.setIntProperty("hop", 1);
        Message received = echo(session, echo(session, message));
        equal("again", text(received));
        equal(1, received.getIntProperty("hop"));
    }

    @Case
    void bytesOf300KiB() throws JMSException {
        echoBytes(300 * 1024);
    }

    @Case
    void bytesOf5MiB() throws JMSException {
        echoBytes(5 * 1024 * 1024 + 1);
    }

    @Case
    void largeText() throws JMSException {
        Session session = session();
        String text = UNICODE.repeat(150_000);
        check(text.equals(text(echo(session, session.createTextMessage(text)))), "the text has changed");
    }

    @Case
    void largeObject() throws JMSException {
        Session session = session();
        byte[] object = randomBytes(2 * 1024 * 1024);
        session.createProducer(queue(session)).send(session.createObjectMessage(object));
        equal(object, ((ObjectMessage) receive(session.createConsumer(queue(session)))).getObject());
    }

    @Case
    void largeMap() throws JMSException {
        Session session = session();
        MapMessage message = session.createMapMessage();
        message.setBytes("blob", randomBytes(2 * 1024 * 1024));
        equal(randomBytes(2 * 1024 * 1024), ((MapMessage) echo(session, message)).getBytes("blob"));
    }

    @Case
    void largeBetweenSmall() throws JMSException {
        String large = "x".repeat(1_200_000);
        expectLeft(filled("a", large, "b", large, "c"), "a", large, "b", large, "c");
    }
}
