import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** Messages to and from the JSON of harness/clients/process.py. */
final class RabbitMessages {
    private RabbitMessages() {
    }

    static String text(JsonObject json, String name, String otherwise) {
        return json.has(name) ? json.get(name).getAsString() : otherwise;
    }

    static byte[] body(JsonObject json) {
        return json.has("text") ? text(json, "text", null).getBytes(StandardCharsets.UTF_8)
            : Base64.getDecoder().decode(text(json, "bytes", null));
    }

    private static Object header(JsonObject typed) {
        JsonElement value = typed.get("value");
        return switch (typed.get("type").getAsString()) {
            case "boolean" -> value.getAsBoolean();
            case "byte" -> value.getAsByte();
            case "short" -> value.getAsShort();
            case "int" -> value.getAsInt();
            case "long" -> value.getAsLong();
            case "float" -> value.getAsFloat();
            case "double" -> value.getAsDouble();
            default -> value.getAsString();
        };
    }

    static BasicProperties properties(JsonObject json) {
        Map<String, Object> headers = new HashMap<>();
        json.getAsJsonObject("properties").asMap()
            .forEach((name, typed) -> headers.put(name, header(typed.getAsJsonObject())));
        long expires = json.get("expires_ms").getAsLong();
        return new BasicProperties.Builder()
            .contentType(json.has("text") ? "text/plain" : null)
            .headers(headers)
            .deliveryMode(json.get("durable").getAsBoolean() ? 2 : 1)
            .priority(json.get("priority").getAsInt())
            .correlationId(text(json, "correlation_id", null))
            .replyTo(text(json, "reply_to", null))
            .expiration(expires == 0 ? null : String.valueOf(Math.max(expires - System.currentTimeMillis(), 1)))
            .messageId(text(json, "message_id", null))
            .build();
    }

    private static Map<String, Object> typed(Object value) {
        if (value instanceof Number || value instanceof Boolean) {
            String type = value.getClass().getSimpleName().toLowerCase(Locale.ROOT);
            return Map.of("type", type.equals("integer") ? "int" : type, "value", value);
        }
        return Map.of("type", "string", "value", String.valueOf(value));
    }

    static Map<String, Object> toJson(Delivery delivery) {
        BasicProperties properties = delivery.getProperties();
        Map<String, Object> headers = properties.getHeaders() == null ? Map.of() : properties.getHeaders();
        Map<String, Object> typedHeaders = new HashMap<>();
        headers.forEach((name, value) -> typedHeaders.put(name, typed(value)));
        String expiration = properties.getExpiration();

        Map<String, Object> message = new HashMap<>();
        message.put("bytes", Base64.getEncoder().encodeToString(delivery.getBody()));
        message.put("properties", typedHeaders);
        message.put("message_id", properties.getMessageId());
        message.put("correlation_id", properties.getCorrelationId());
        message.put("reply_to", properties.getReplyTo());
        message.put("priority", properties.getPriority());
        message.put("expires_ms", expiration == null ? 0 : System.currentTimeMillis() + Long.parseLong(expiration));
        message.put("durable", Integer.valueOf(2).equals(properties.getDeliveryMode()));
        long earlier = (Long) headers.getOrDefault("x-delivery-count", 0L);
        return Map.of("message", message, "deliveries", earlier + 1, "handle", delivery.getEnvelope().getDeliveryTag());
    }
}
