import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XASession;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import javax.transaction.xa.XAResource;

/** A client that plays one story while a test acts on the broker. Its other half is harness/programs.py. */
abstract class Program extends Cases {
    /** Ends the JVM whatever threads the client has left, with status 1 if the story fails. */
    static void play(Action story) {
        int status = 0;
        try {
            story.run();
        } catch (Exception | AssertionError e) {
            e.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    static void awaitTest() throws IOException {
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readLine();
    }

    /** Tells the test, and waits for its word to go on. */
    static void pause() throws IOException {
        System.out.println("paused");
        awaitTest();
    }

    private XASession xaSession() throws JMSException {
        XAConnection connection = closeLater(((XAConnectionFactory) factory).createXAConnection());
        connection.start();
        return connection.createXASession();
    }

    void recoverXa() throws Exception {
        Queue queue = filled("a", "b");
        XASession session = xaSession();
        MessageConsumer consumer = session.createConsumer(queue);
        for (String text : List.of("a", "b")) {
            session.getXAResource().start(new Branch(text), XAResource.TMNOFLAGS);
            expect(consumer, text);
            send(session, queue, "after " + text);
            session.getXAResource().end(new Branch(text), XAResource.TMSUCCESS);
            session.getXAResource().prepare(new Branch(text));
        }
        pause();
        XAResource resource = xaSession().getXAResource();
        check(new Branch("a").isInDoubt(resource) && new Branch("b").isInDoubt(resource), "a branch is lost");
        expectLeft(queue);
        resource.commit(new Branch("a"), false);
        expectLeft(queue, "after a");
        resource.rollback(new Branch("b"));
        expectLeft(queue, "b");
        equal(0, resource.recover(XAResource.TMSTARTRSCAN).length);
    }
}
