package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.TextMessage;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.After;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.Timeout;

/**
 * What all scenarios share: the broker's addresses, destinations that no other scenario uses, and assertions.
 * The Go test that starts the broker describes it in environment variables.
 *
 * <p>Wherever Mooring and ActiveMQ differ, the scenario says so with {@link #ON_ACTIVEMQ}.
 */
public abstract class Scenario {
    static final boolean ON_ACTIVEMQ = "activemq".equals(System.getenv("OPENWIRE_BROKER"));

    /** A URL for each gateway. */
    static final List<String> URLS = List.of(System.getenv("OPENWIRE_URLS").split(","));

    /** A shared token with the name "java" and all ordinary grants. */
    static final String PASSWORD = System.getenv("OPENWIRE_PASSWORD");

    /** How long to wait for what should happen at once. It is long, because no scenario may depend on the machine's speed. */
    static final long PATIENCE_MILLIS = 30_000;

    /** The text of the message that proves that nothing else was on its way. */
    static final String MARKER = "marker";

    /** The client waits for most answers without a time limit, so a missing one would otherwise hang the run. */
    @Rule
    public final Timeout timeout = Timeout.millis(2 * PATIENCE_MILLIS);

    final Queue queue = new ActiveMQQueue(unique("queue"));
    final Topic topic = new ActiveMQTopic(unique("topic"));

    private final List<Connection> connections = new CopyOnWriteArrayList<>();
    private final AtomicInteger turn = new AtomicInteger();

    @After
    public void closeConnections() throws JMSException {
        for (Connection connection : connections) {
            connection.close();
        }
    }

    /** Returns a name that starts with the prefix and a dot, and that nothing else has. */
    static String unique(String prefix) {
        return prefix + "." + UUID.randomUUID();
    }

    /** Returns the URL of the next gateway, so that in a cluster a scenario's connections are on different ones. */
    String nextUrl() {
        return URLS.get(turn.getAndIncrement() % URLS.size());
    }

    /** Returns a failover: URL that lists every gateway, and starts with the next one. */
    String failoverUrl() {
        List<String> urls = new ArrayList<>(URLS);
        Collections.rotate(urls, turn.getAndIncrement());
        return "failover:(" + String.join(",", urls) + ")?randomize=false";
    }

    /** Returns a factory with the client's defaults, except that it does not wait a second before it redelivers. */
    static ActiveMQConnectionFactory factory(String url, String password) {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("any user", password, url);
        factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        factory.getRedeliveryPolicy().setRedeliveryDelay(0);
        return factory;
    }

    /** Opens a connection that has sent nothing but its greeting, and is closed when the scenario ends. */
    ActiveMQConnection open(ConnectionFactory factory) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        return (ActiveMQConnection) connection;
    }

    Client connect() throws JMSException {
        return connect(AUTO_ACKNOWLEDGE);
    }

    /** Connects to the next gateway. The options are those of a URL, such as "jms.useCompression=true". */
    Client connect(int mode, String... options) throws JMSException {
        return connectTo(nextUrl(), mode, options);
    }

    Client connectTo(String url, int mode, String... options) throws JMSException {
        StringBuilder full = new StringBuilder(url);
        for (String option : options) {
            full.append(full.indexOf("?") < 0 ? '?' : '&');
            full.append(option);
        }
        return new Client(open(factory(full.toString(), PASSWORD)), mode);
    }

    /** Connects with the token that is in an environment variable. */
    Client connectWithToken(String variable) throws JMSException {
        return new Client(open(factory(nextUrl(), System.getenv(variable))), AUTO_ACKNOWLEDGE);
    }

    /** Returns the texts "0", "1" and so on. */
    static String[] numbers(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[]::new);
    }

    /** Returns the consumer's next message, which must come. */
    static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE_MILLIS);
        assertNotNull("no message came", message);
        return message;
    }

    /** Returns the next item that another thread hands over, which must come. */
    static <T> T next(BlockingQueue<T> items) throws InterruptedException {
        T item = items.poll(PATIENCE_MILLIS, TimeUnit.MILLISECONDS);
        assertNotNull("nothing came", item);
        return item;
    }

    static String text(Message message) throws JMSException {
        return ((TextMessage) message).getText();
    }

    /** Returns a message's text, followed by "!" if it is marked as redelivered. */
    static String describe(Message message) throws JMSException {
        return text(message) + (message.getJMSRedelivered() ? "!" : "");
    }

    /** Receives a message for each description, in this order, and returns the last. */
    static Message expect(MessageConsumer consumer, String... descriptions) throws JMSException {
        Message message = null;
        for (String description : descriptions) {
            message = consumer.receive(PATIENCE_MILLIS);
            assertNotNull("the message " + description + " did not come", message);
            assertEquals(description, describe(message));
        }
        return message;
    }

    static void expectInAnyOrder(MessageConsumer consumer, String... descriptions) throws JMSException {
        List<String> received = new ArrayList<>();
        while (received.size() < descriptions.length) {
            received.add(describe(next(consumer)));
        }
        Collections.sort(received);
        assertEquals(Arrays.stream(descriptions).sorted().toList(), received);
    }

    /**
     * Checks that a queue holds exactly the described messages, by consuming up to a marker that it sends after them.
     * Close the queue's other consumers first, by closing their connections: only that waits for the broker.
     */
    void expectLeft(Queue where, String... descriptions) throws JMSException {
        Client client = connect();
        client.send(where, MARKER);
        MessageConsumer consumer = client.consume(where);
        expect(consumer, descriptions);
        expect(consumer, MARKER);
        client.close();
    }

    /** Checks that the action throws the class of exception, and that its text has the part. */
    static void expectRefusal(Class<? extends JMSException> type, String part, ThrowingRunnable action) {
        expectMention(assertThrows(type, action), part);
    }

    static void expectMention(Throwable failure, String part) {
        assertTrue("there is no \"" + part + "\" in " + failure, String.valueOf(failure.getMessage()).contains(part));
    }

    /** Polls until a condition holds. It is for what the broker does without telling the client when. */
    static void eventually(String what, Callable<Boolean> holds) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(PATIENCE_MILLIS);
        while (!holds.call()) {
            assertTrue("still not so: " + what, System.nanoTime() < deadline);
            Thread.sleep(10);
        }
    }

    /** Starts a call that blocks, in a thread of its own. */
    static <T> Future<T> inBackground(Callable<T> call) {
        FutureTask<T> task = new FutureTask<>(call);
        new Thread(task).start();
        return task;
    }
}
