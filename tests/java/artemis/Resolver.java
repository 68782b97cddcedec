import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.deployers.impl.FileConfigurationParser;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.impl.ActiveMQServerImpl;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.apache.activemq.artemis.json.JsonArrayBuilder;
import org.apache.activemq.artemis.json.JsonObjectBuilder;
import org.apache.activemq.artemis.utils.JsonLoader;
import org.apache.activemq.artemis.utils.XMLUtil;
import org.w3c.dom.Element;

/**
 * Asks Artemis for the settings of addresses. Each line of the file in the second argument holds a broker.xml's path
 * and some addresses, between tabs. Each line of output is a JSON array, or null where Artemis refuses the file.
 * The first argument is "start", to start a broker for each, or "deploy", to run only the steps that load settings.
 */
public final class Resolver {
    private Resolver() {}

    private static ActiveMQServer deploy(Path file) throws Exception {
        ConfigurationImpl configuration = new ConfigurationImpl();
        Element root = XMLUtil.stringToElement(Files.readString(file));
        new FileConfigurationParser().parseMainConfig((Element) root.getElementsByTagName("core").item(0), configuration);
        ActiveMQServer server = new ActiveMQServerImpl(configuration);
        for (String step : List.of("deployAddressSettingsFromConfiguration", "deploySecurityFromConfiguration")) {
            Method method = ActiveMQServerImpl.class.getDeclaredMethod(step);
            method.setAccessible(true);
            method.invoke(server);
        }
        return server;
    }

    private static JsonObjectBuilder describe(ActiveMQServer server, String address) {
        AddressSettings settings = server.getAddressSettingsRepository().getMatch(address);
        JsonArrayBuilder senders = JsonLoader.createArrayBuilder();
        JsonArrayBuilder consumers = JsonLoader.createArrayBuilder();
        for (Role role : server.getSecurityRepository().getMatch(address)) {
            if (role.isSend()) {
                senders.add(role.getName());
            }
            if (role.isConsume()) {
                consumers.add(role.getName());
            }
        }
        JsonObjectBuilder values = JsonLoader.createObjectBuilder()
            .add("max-delivery-attempts", settings.getMaxDeliveryAttempts())
            .add("redelivery-delay", settings.getRedeliveryDelay())
            .add("redelivery-delay-multiplier", settings.getRedeliveryMultiplier())
            .add("max-redelivery-delay", settings.getMaxRedeliveryDelay())
            .add("dead-letter-queue-prefix", settings.getDeadLetterQueuePrefix().toString())
            .add("page-size-bytes", settings.getPageSizeBytes())
            .add("max-read-page-bytes", settings.getMaxReadPageBytes())
            .add("max-size-bytes", settings.getMaxSizeBytes())
            .add("address-full-policy", settings.getAddressFullMessagePolicy().name())
            .add("auto-create-queues", settings.isAutoCreateQueues())
            .add("default-last-value-queue", settings.isDefaultLastValueQueue())
            .add("send", senders)
            .add("consume", consumers);
        JsonObjectBuilder withTarget = addName(values, "dead-letter-address", settings.getDeadLetterAddress());
        return addName(withTarget, "expiry-address", settings.getExpiryAddress());
    }

    private static JsonObjectBuilder addName(JsonObjectBuilder values, String key, Object name) {
        return Objects.isNull(name) ? values.addNull(key) : values.add(key, name.toString());
    }

    private static String answer(boolean start, String[] fields) throws Exception {
        ActiveMQServer server;
        try {
            server = start ? Launcher.start(Path.of(fields[0])) : deploy(Path.of(fields[0]));
        } catch (NoSuchMethodException missingStep) {
            throw missingStep;
        } catch (Exception refusal) {
            return "null";
        }
        JsonArrayBuilder answers = JsonLoader.createArrayBuilder();
        for (int i = 1; i < fields.length; i++) {
            answers.add(describe(server, fields[i]));
        }
        if (start) {
            server.stop();
        }
        return answers.build().toString();
    }

    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Path.of(arguments[1]))) {
            System.out.println(answer(arguments[0].equals("start"), line.split("\t", -1)));
        }
        System.exit(0);
    }
}
