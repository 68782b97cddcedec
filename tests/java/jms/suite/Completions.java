import jakarta.jms.CompletionListener;
import jakarta.jms.Message;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Records the text of each message that was sent, or the exception. */
final class Completions implements CompletionListener {
    final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

    @Override
    public void onCompletion(Message message) {
        Cases.unchecked(() -> events.add(Cases.text(message)));
    }

    @Override
    public void onException(Message message, Exception exception) {
        events.add(exception);
    }
}
