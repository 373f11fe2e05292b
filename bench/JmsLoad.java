import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * The clients of the jms cases: producers and consumers of one queue, each with a connection of its own.
 * It changes none of the client's settings, so each send is persistent and waits for the broker's answer.
 *
 * <p>The arguments are the URL, the number of producers and of consumers, and the size of a body. The password
 * is in the variable JMS_PASSWORD. Each line of standard input is answered with the number of messages received.
 * The line "stop", in quotes, first stops the producers and checks that each message has arrived once.
 * Any fault ends the program with status 1.
 */
public final class JmsLoad {
    private static final String QUEUE = "jobs";
    /** How long the consumers may receive nothing while messages are missing. */
    private static final long PATIENCE = TimeUnit.SECONDS.toNanos(30);

    private final ConnectionFactory factory;
    private final int bodySize;
    private final List<Producer> producers = new ArrayList<>();
    private final List<Connection> connections = new ArrayList<>();
    private final AtomicLong received = new AtomicLong();
    private volatile boolean stopping;

    private JmsLoad(String url, int bodySize) {
        this.factory = new ActiveMQConnectionFactory("bench", System.getenv("JMS_PASSWORD"), url);
        this.bodySize = bodySize;
    }

    public static void main(String[] args) {
        try {
            JmsLoad load = new JmsLoad(args[0], Integer.parseInt(args[2]));
            load.start(Integer.parseInt(args[1]));
            BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = requests.readLine(); line != null; line = requests.readLine()) {
                if (line.equals("\"stop\"")) {
                    load.stopAndCheck();
                }
                System.out.println(load.received.get());
            }
            System.exit(0);
        } catch (Exception e) {
            fail(e);
        }
    }

    /** The client would log an exception from a listener and go on, and its threads keep the JVM alive. */
    private static void fail(Exception e) {
        e.printStackTrace();
        System.exit(1);
    }

    private void start(int pairs) throws JMSException {
        for (int i = 0; i < pairs; i++) {
            producers.add(new Producer(i, connect()));
        }
        for (int i = 0; i < pairs; i++) {
            Session session = connect();
            session.createConsumer(session.createQueue(QUEUE)).setMessageListener(this::receive);
        }
        producers.forEach(Thread::start);
    }

    private Session connect() throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.setExceptionListener(JmsLoad::fail);
        connection.start();
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    private void receive(Message message) {
        try {
            BytesMessage bytes = (BytesMessage) message;
            if (bytes.getBodyLength() != bodySize) {
                throw new IllegalStateException("a body has " + bytes.getBodyLength() + " bytes");
            }
            producers.get(bytes.readInt()).markArrived(bytes.readInt());
            received.incrementAndGet();
        } catch (JMSException | RuntimeException e) {
            fail(e);
        }
    }

    /** No message has arrived twice, or the program would have ended. So equal counts mean that all have arrived. */
    private void stopAndCheck() throws InterruptedException, JMSException {
        stopping = true;
        long sent = 0;
        for (Producer producer : producers) {
            producer.join(TimeUnit.NANOSECONDS.toMillis(PATIENCE));
            if (producer.isAlive()) {
                throw new IllegalStateException("a send has no answer");
            }
            sent += producer.sent;
        }
        awaitReceived(sent);
        for (Connection connection : connections) {
            connection.close();
        }
        if (received.get() != sent) {
            throw new IllegalStateException(sent + " messages were sent, and " + received + " have arrived");
        }
        Session session = connect();
        if (session.createBrowser(session.createQueue(QUEUE)).getEnumeration().hasMoreElements()) {
            throw new IllegalStateException("the queue still holds messages that were acknowledged");
        }
    }

    /** Waits until so many messages have arrived, or until they have stopped coming. */
    private void awaitReceived(long count) throws InterruptedException {
        long deadline = System.nanoTime() + PATIENCE;
        while (received.get() < count && System.nanoTime() - deadline < 0) {
            long before = received.get();
            Thread.sleep(10);
            if (received.get() > before) {
                deadline = System.nanoTime() + PATIENCE;
            }
        }
    }

    /** Sends numbered messages as fast as the broker answers, and knows which of them have arrived. */
    private final class Producer extends Thread {
        private final int index;
        private final Session session;
        private final BitSet arrived = new BitSet();
        private int sent;

        Producer(int index, Session session) {
            this.index = index;
            this.session = session;
        }

        @Override
        public void run() {
            try {
                MessageProducer producer = session.createProducer(session.createQueue(QUEUE));
                // The rest of a body is random, because otherwise a store that compresses would have little to write.
                byte[] rest = new byte[bodySize - 2 * Integer.BYTES];
                while (!stopping) {
                    ThreadLocalRandom.current().nextBytes(rest);
                    BytesMessage message = session.createBytesMessage();
                    message.writeInt(index);
                    message.writeInt(sent);
                    message.writeBytes(rest);
                    producer.send(message);
                    sent++;
                }
            } catch (JMSException e) {
                fail(e);
            }
        }

        void markArrived(int number) {
            synchronized (arrived) {
                if (arrived.get(number)) {
                    throw new IllegalStateException("message " + number + " of producer " + index + " has arrived twice");
                }
                arrived.set(number);
            }
        }
    }
}
