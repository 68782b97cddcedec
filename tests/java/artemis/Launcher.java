import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.activemq.artemis.api.core.TransportConfiguration;
import org.apache.activemq.artemis.core.config.FileDeploymentManager;
import org.apache.activemq.artemis.core.config.impl.FileConfiguration;
import org.apache.activemq.artemis.core.postoffice.QueueBinding;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.Queue;
import org.apache.activemq.artemis.core.server.impl.ActiveMQServerImpl;
import org.apache.activemq.artemis.json.JsonArrayBuilder;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;
import org.apache.activemq.artemis.utils.JsonLoader;

/**
 * Runs Artemis on the broker.xml that its argument names. It answers each line of its input with the state of the
 * queues, and stops when that input ends, so it never outlives its test.
 */
public final class Launcher {
    private Launcher() {}

    static FileConfiguration read(Path file) throws Exception {
        FileConfiguration configuration = new FileConfiguration();
        FileDeploymentManager manager = new FileDeploymentManager(file.toUri().toString());
        manager.addDeployable(configuration);
        manager.readConfiguration();
        Path properties = file.resolveSibling("broker.properties");
        if (Files.exists(properties)) {
            configuration.parseProperties(properties.toString());
        }
        return configuration;
    }

    static ActiveMQServer start(Path file) throws Exception {
        FileConfiguration configuration = read(file);
        for (TransportConfiguration acceptor : configuration.getAcceptorConfigurations()) {
            String host = acceptor.getParams().getOrDefault("host", "localhost").toString();
            if (!InetAddress.getByName(host).isLoopbackAddress()) {
                throw new IllegalArgumentException("tests listen on loopback only, not on " + host);
            }
        }
        configuration.setJMXManagementEnabled(false);
        ActiveMQServer server = new ActiveMQServerImpl(configuration, new ActiveMQJAASSecurityManager("activemq"));
        server.start();
        if (!server.isActive()) {
            server.stop();
            throw new IllegalStateException("Artemis did not become active");
        }
        return server;
    }

    private static String queues(ActiveMQServer server) {
        JsonArrayBuilder rows = JsonLoader.createArrayBuilder();
        server.getPostOffice().getAllBindings().filter(QueueBinding.class::isInstance).forEach(binding -> {
            Queue queue = ((QueueBinding) binding).getQueue();
            rows.add(JsonLoader.createObjectBuilder()
                .add("name", queue.getName().toString())
                .add("address", queue.getAddress().toString())
                .add("messages", queue.getMessageCount())
                .add("scheduled", queue.getScheduledCount())
                .add("delivering", queue.getDeliveringCount())
                .add("consumers", queue.getConsumerCount()));
        });
        return rows.build().toString();
    }

    public static void main(String[] arguments) {
        try {
            ActiveMQServer server = start(Path.of(arguments[0]));
            System.err.println("launcher: ready");
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            while (input.readLine() != null) {
                System.out.println(queues(server));
            }
            server.stop();
        } catch (Exception | LinkageError exception) {
            exception.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }
}
