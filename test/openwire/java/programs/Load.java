package programs;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/**
 * Keeps producers and consumers busy over a failover: URL while crash_test.go stops gateways. That test judges the
 * result, from what this program prints:
 *
 * <pre>
 * sent CLIENT TEXT              a send has returned
 * received CLIENT TEXT          a consumer has got a message that is not marked as redelivered
 * redelivered CLIENT TEXT       a consumer has got one that is
 * stopped                       the producers have ended
 * </pre>
 *
 * <p>The first line on standard input stops the producers, and the end of that input stops the consumers. A
 * transaction may have to be done again. Any other exception ends the program.
 */
public final class Load {
    /** This bounds the load, should the test never ask for the end. */
    private static final int MOST_SENDS = 1_000_000;

    private static final long POLL_MILLIS = 100;

    private final String url;
    private final List<Connection> connections = new ArrayList<>();
    private final List<Thread> producers = new ArrayList<>();
    private final List<Thread> consumers = new ArrayList<>();
    private volatile boolean producing = true;
    private volatile boolean consuming = true;

    private Load(String url) {
        this.url = url;
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            System.err.println(thread.getName() + " has failed:");
            failure.printStackTrace();
            System.exit(1);
        });
        new Load(args[0]).run();
    }

    private void run() throws Exception {
        Destination jobs = new ActiveMQQueue("jobs");
        Destination calls = new ActiveMQQueue("calls");
        ActiveMQTopic news = new ActiveMQTopic("news");

        Session automatic = open(factory(), Session.AUTO_ACKNOWLEDGE);
        consume("auto-consumer", automatic.createConsumer(jobs));
        // By default the client hides a message that it has seen before. This one shows what the gateway really sends.
        ActiveMQConnectionFactory unfiltered = factory();
        unfiltered.setCheckForDuplicates(false);
        consume("client-consumer", open(unfiltered, Session.CLIENT_ACKNOWLEDGE).createConsumer(jobs));
        ActiveMQConnectionFactory pulling = factory();
        pulling.getPrefetchPolicy().setAll(0);
        consume("puller", open(pulling, Session.AUTO_ACKNOWLEDGE).createConsumer(jobs));
        ActiveMQConnectionFactory identified = factory();
        identified.setClientID("reader");
        consume("subscriber", open(identified, Session.AUTO_ACKNOWLEDGE).createDurableSubscriber(news, "news"));
        forward("single-worker", calls, 1);
        forward("batch-worker", calls, 5);

        produce("archive", new ActiveMQQueue("archive"));
        produce("copies", new ActiveMQQueue("left,right"));
        produce("jobs", jobs);
        produce("calls", calls);
        produce("news", news);

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        input.readLine();
        producing = false;
        join(producers);
        System.out.println("stopped");
        input.readLine();
        consuming = false;
        join(consumers);
        for (Connection connection : connections) {
            connection.close();
        }
    }

    private ActiveMQConnectionFactory factory() {
        return new ActiveMQConnectionFactory(null, System.getenv("OPENWIRE_PASSWORD"), url);
    }

    /** Returns a session on a connection of its own. */
    private Session open(ActiveMQConnectionFactory factory, int mode) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.start();
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** Starts sending "NAME/0", "NAME/1" and so on. */
    private void produce(String name, Destination to) throws JMSException {
        Session session = open(factory(), Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = session.createProducer(to);
        producers.add(start(name, () -> {
            for (int n = 0; producing && n < MOST_SENDS; n++) {
                String text = name + "/" + n;
                producer.send(session.createTextMessage(text));
                System.out.println("sent " + name + " " + text);
            }
        }));
    }

    private void consume(String name, MessageConsumer consumer) {
        consumers.add(start(name, () -> {
            while (consuming) {
                Message message = receive(name, consumer);
                if (message != null) {
                    message.acknowledge();
                }
            }
        }));
    }

    /** Starts moving messages to the queue "charges", up to so many in each transaction. */
    private void forward(String name, Destination from, int batch) throws JMSException {
        Session session = open(factory(), Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(from);
        MessageProducer producer = session.createProducer(new ActiveMQQueue("charges"));
        consumers.add(start(name, () -> {
            while (consuming) {
                try {
                    for (int i = 0; i < batch; i++) {
                        TextMessage call = receive(name, consumer);
                        if (call == null) {
                            break;
                        }
                        producer.send(session.createTextMessage(call.getText()));
                    }
                    session.commit();
                } catch (TransactionRolledBackException failure) {
                    // If the commit has not taken effect after all, its messages come again.
                    System.err.println(name + ": " + failure.getMessage());
                } catch (javax.jms.IllegalStateException failure) {
                    // The client refuses to send in a transaction that had received something when its socket broke.
                    if (!failure.getMessage().equals("transaction marked rollback only")) {
                        throw failure;
                    }
                    session.rollback();
                }
            }
        }));
    }

    /** Returns the next message after printing it, or null if none comes soon. */
    private static TextMessage receive(String name, MessageConsumer consumer) throws JMSException {
        TextMessage message = (TextMessage) consumer.receive(POLL_MILLIS);
        if (message != null) {
            System.out.println((message.getJMSRedelivered() ? "redelivered " : "received ") + name + " " + message.getText());
        }
        return message;
    }

    private interface Work {
        void run() throws JMSException;
    }

    private static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (JMSException failure) {
                throw new IllegalStateException(failure);
            }
        }, name);
        thread.start();
        return thread;
    }

    private static void join(List<Thread> threads) throws InterruptedException {
        for (Thread thread : threads) {
            thread.join();
        }
    }
}
