import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.util.Base64;
import java.util.Enumeration;
import java.util.Locale;
import java.util.Map;

/** Converts between JMS messages and the JSON of harness/clients/process.py. */
final class JmsMessages {
    private JmsMessages() {}

    static String text(JsonObject json, String name) {
        return json.has(name) ? json.get(name).getAsString() : null;
    }

    static Message fromJson(Session session, JsonObject json) throws JMSException {
        Message message;
        if (json.has("text")) {
            message = session.createTextMessage(text(json, "text"));
        } else {
            BytesMessage bytes = session.createBytesMessage();
            bytes.writeBytes(Base64.getDecoder().decode(text(json, "bytes")));
            message = bytes;
        }
        if (json.has("correlation_id")) {
            message.setJMSCorrelationID(text(json, "correlation_id"));
        }
        if (json.has("reply_to")) {
            message.setJMSReplyTo(session.createQueue(text(json, "reply_to")));
        }
        for (Map.Entry<String, JsonElement> entry : json.getAsJsonObject("properties").entrySet()) {
            message.setObjectProperty(entry.getKey(), valueFromJson(entry.getValue().getAsJsonObject()));
        }
        return message;
    }

    static JsonObject toJson(Message message, JmsProvider provider) throws JMSException {
        JsonObject json = new JsonObject();
        if (message instanceof TextMessage text) {
            json.addProperty("text", text.getText());
        } else if (message instanceof BytesMessage bytes) {
            byte[] body = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(body);
            json.addProperty("bytes", Base64.getEncoder().encodeToString(body));
        }
        json.addProperty("message_id", message.getJMSMessageID());
        json.addProperty("correlation_id", message.getJMSCorrelationID());
        if (message.getJMSReplyTo() instanceof Queue queue) {
            json.addProperty("reply_to", queue.getQueueName());
        }
        json.addProperty("priority", message.getJMSPriority());
        json.addProperty("expires_ms", message.getJMSExpiration());
        json.addProperty("durable", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
        JsonObject properties = new JsonObject();
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            properties.add(provider.propertyName(name), valueToJson(message.getObjectProperty(name)));
        }
        json.add("properties", properties);
        return json;
    }

    private static Object valueFromJson(JsonObject json) {
        JsonElement value = json.get("value");
        return switch (text(json, "type")) {
            case "boolean" -> Boolean.valueOf(value.getAsBoolean());
            case "byte" -> Byte.valueOf(value.getAsByte());
            case "short" -> Short.valueOf(value.getAsShort());
            case "int" -> Integer.valueOf(value.getAsInt());
            case "long" -> Long.valueOf(value.getAsLong());
            case "float" -> Float.valueOf(value.getAsFloat());
            case "double" -> Double.valueOf(value.getAsDouble());
            default -> value.getAsString();
        };
    }

    private static JsonObject valueToJson(Object value) {
        JsonObject json = new JsonObject();
        if (value instanceof Boolean flag) {
            json.addProperty("type", "boolean");
            json.addProperty("value", flag);
        } else if (value instanceof Number number && value.getClass().getPackageName().equals("java.lang")) {
            String type = value.getClass().getSimpleName().toLowerCase(Locale.ROOT);
            json.addProperty("type", value instanceof Integer ? "int" : type);
            json.addProperty("value", number);
        } else {
            json.addProperty("type", "string");
            json.addProperty("value", String.valueOf(value));
        }
        return json;
    }
}
