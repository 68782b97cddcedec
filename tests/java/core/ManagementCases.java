import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;
import java.util.Map;
import org.apache.activemq.artemis.api.jms.management.JMSManagementHelper;

/** Requests to activemq.management, as scripts and tools make them. */
final class ManagementCases extends Cases {
    private Session management;
    private MessageConsumer replies;
    private Queue replyQueue;

    private Message request() throws JMSException {
        if (management == null) {
            management = session();
            replyQueue = management.createTemporaryQueue();
            replies = management.createConsumer(replyQueue);
        }
        Message message = management.createMessage();
        message.setJMSReplyTo(replyQueue);
        return message;
    }

    private Message ask(Message request) throws JMSException {
        management.createProducer(management.createQueue("activemq.management")).send(request);
        Message reply = receive(replies);
        equal(request.getJMSMessageID(), "ID:" + reply.getJMSCorrelationID());
        return reply;
    }

    private Message invoke(String resource, String operation, Object... parameters) throws JMSException {
        Message request = request();
        JMSManagementHelper.putOperationInvocation(request, resource, operation, parameters);
        return ask(request);
    }

    private static Object resultOf(Message reply) throws Exception {
        Object result = JMSManagementHelper.getResult(reply);
        check(JMSManagementHelper.hasOperationSucceeded(reply), "it failed: " + result);
        return result;
    }

    private Object broker(String operation, Object... parameters) throws Exception {
        return resultOf(invoke("broker", operation, parameters));
    }

    private Object onQueue(String operation, Object... parameters) throws Exception {
        return resultOf(invoke("queue." + unique, operation, parameters));
    }

    private Object attribute(String resource, String name) throws Exception {
        Message request = request();
        JMSManagementHelper.putAttribute(request, resource, name);
        return resultOf(ask(request));
    }

    private void refused(String resource, String operation, Object... parameters) throws Exception {
        Message reply = invoke(resource, operation, parameters);
        check(!JMSManagementHelper.hasOperationSucceeded(reply), operation + " succeeded");
        check(JMSManagementHelper.getResult(reply) instanceof String, "the reply gives no reason");
    }

    /** Fills the case's queue with the texts "0", "1" and so on, each with its number as the property n. */
    private Queue numbered(int count) throws JMSException {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        for (int n = 0; n < count; n++) {
            Message message = session.createTextMessage(Integer.toString(n));
            message.setIntProperty("n", n);
            producer.send(message);
        }
        return queue(session);
    }

    private long idOf(String queue, String filter) throws Exception {
        Object[] listed = (Object[]) resultOf(invoke("queue." + queue, "listMessages", filter));
        equal(1, listed.length);
        return (Long) ((Map<?, ?>) listed[0]).get("messageID");
    }

    @Case
    void countAndList() throws Exception {
        numbered(5);
        equal(5L, attribute("queue." + unique, "messageCount"));
        equal(5L, attribute("address." + unique, "messageCount"));
        equal("ANYCAST", attribute("queue." + unique, "routingType"));
        equal(5L, onQueue("countMessages"));
        equal(5L, onQueue("countMessages", ""));
        equal(2L, onQueue("countMessages", "n > 2"));
        JsonArray listed = JsonParser.parseString((String) onQueue("listMessagesAsJSON", "n > 2")).getAsJsonArray();
        JsonObject first = listed.get(0).getAsJsonObject();
        equal(2, listed.size());
        equal(3, first.get("n").getAsInt());
        equal(unique, first.get("address").getAsString());
        equal(4, first.get("priority").getAsInt());
        check(first.get("userID").getAsString().startsWith("ID:"), "it has no message id");
    }

    @Case
    void remove() throws Exception {
        Queue queue = numbered(6);
        long id = idOf(unique, "n = 0");
        equal(true, onQueue("removeMessage", id));
        equal(false, onQueue("removeMessage", id));
        equal(2L, onQueue("removeMessages", "n > 3"));
        expectLeft(queue, "1", "2", "3");
        numbered(2);
        equal(2L, onQueue("removeMessages", (Object) null));
        numbered(3);
        equal(3L, onQueue("removeAllMessages"));
        expectLeft(queue);
    }

    @Case
    void move() throws Exception {
        Queue queue = numbered(5);
        String target = unique + "-target";
        broker("createQueue", target, target, true, "ANYCAST");
        equal(true, onQueue("moveMessage", idOf(unique, "n = 4"), target));
        equal(1L, onQueue("moveMessages", 100, "n > 0", target, false, 1));
        equal(2L, onQueue("moveMessages", "n > 0", target));
        refused("queue." + unique, "moveMessages", "", unique + "-missing");
        expectLeft(queue, "0");
        expectLeft(session().createQueue(target), "4", "1", "2", "3");
    }

    @Case
    void deadLettersAreRetried() throws Exception {
        Session session = session();
        String name = "retried." + unique;
        Queue queue = session.createQueue(name);
        send(session, queue, "a", "b", "c");
        equal(3L, resultOf(invoke("queue." + name, "sendMessagesToDeadLetterAddress", "")));
        equal("RETRY", attribute("queue." + name, "deadLetterAddress"));
        expectLeft(queue);
        Object[] listed = (Object[]) resultOf(invoke("queue.RETRY", "listMessages", ""));
        equal(name, ((Map<?, ?>) listed[1]).get("_AMQ_ORIG_QUEUE"));
        equal(true, resultOf(invoke("queue.RETRY", "retryMessage", ((Map<?, ?>) listed[1]).get("messageID"))));
        equal(2L, resultOf(invoke("queue.RETRY", "retryMessages")));
        expectLeft(queue, "b", "a", "c");
    }

    @Case
    void pauseAndResume() throws Exception {
        Queue queue = numbered(1);
        equal(null, onQueue("pause"));
        equal(true, attribute("queue." + unique, "paused"));
        MessageConsumer consumer = session().createConsumer(queue);
        expectNothing(consumer);
        equal(1, JsonParser.parseString((String) onQueue("listConsumersAsJSON")).getAsJsonArray().size());
        onQueue("resume");
        expect(consumer, "0");
    }

    @Case
    void scheduledMessagesAreDelivered() throws Exception {
        Session session = session();
        MessageProducer producer = session.createProducer(queue(session));
        producer.setDeliveryDelay(600_000);
        producer.send(session.createTextMessage("early"));
        equal(1, ((Object[]) onQueue("listScheduledMessages")).length);
        onQueue("deliverScheduledMessages", "");
        expectLeft(queue(session), "early");
    }

    @Case
    void queuesAndAddressesComeAndGo() throws Exception {
        String address = "fixed." + unique;
        String configuration = "{\"name\":\"" + unique + "\",\"address\":\"" + address + "\",\"routing-type\":\"ANYCAST\",";
        broker("createQueue", configuration + "\"filter-string\":\"n > 1\",\"auto-create-address\":true}");
        refused("broker", "createQueue", configuration + "\"durable\":true}");
        broker("createQueue", configuration + "\"durable\":true}", true);
        equal("n > 1", attribute("queue." + unique, "filter"));
        broker("updateQueue", configuration + "\"filter-string\":\"n > 2\"}");
        equal("n > 2", attribute("queue." + unique, "filter"));
        equal(new Object[] {unique}, attribute("address." + address, "queueNames"));
        check(List.of((Object[]) broker("getQueueNames", "ANYCAST")).contains(unique), "it is not listed");
        check(!List.of((Object[]) broker("getQueueNames", "MULTICAST")).contains(unique), "it is listed wrongly");
        refused("broker", "deleteAddress", address);
        broker("destroyQueue", unique);
        broker("deleteAddress", address);
        check(!List.of((Object[]) attribute("broker", "addressNames")).contains(address), "it is still listed");
    }

    @Case
    void deletedQueueEndsItsConsumer() throws Exception {
        Session session = session();
        MessageConsumer consumer = session.createConsumer(queue(session));
        refused("broker", "destroyQueue", unique);
        broker("destroyQueue", unique, true);
        raises(JMSException.class, () -> {
            for (long waited = 0; waited < PATIENCE_MS; waited += 50) {
                consumer.receive(50);
            }
        });
    }

    @Case
    void badRequestsAreAnswered() throws Exception {
        numbered(1);
        refused("nothing", "pause");
        refused("queue.missing" + unique, "pause");
        refused("queue." + unique, "fly");
        refused("queue." + unique, "countMessages", "n = = 1");
        refused("queue." + unique, "pause", 1, 2, 3);
        equal(1L, onQueue("countMessages"));
    }
}
