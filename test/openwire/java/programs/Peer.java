package programs;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * The Java side of interop_test.go. It reads one command a line from standard input, and prints one line for each:
 *
 * <pre>
 * send DESTINATION SAMPLE       sends one of the Samples, and prints its JMSMessageID
 * receive DESTINATION           prints the Description of the next message
 * sender DESTINATION            prints the JMSXUserID of the next message
 * ask DESTINATION SAMPLE        sends it with a temporary queue to reply to, and prints the Description of the reply
 * serve DESTINATION             from now on answers each message with its Description, and prints "serving"
 * </pre>
 *
 * <p>A destination is a queue, unless it starts with "topic://". A command that fails prints the exception.
 */
public final class Peer {
    private static final long PATIENCE_MILLIS = 30_000;

    private final Connection connection;
    private final Session session;
    private final MessageProducer producer;

    private Peer(Connection connection) throws JMSException {
        this.connection = connection;
        session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        producer = session.createProducer(null);
    }

    public static void main(String[] args) throws Exception {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(null, System.getenv("OPENWIRE_PASSWORD"), args[0]);
        factory.setTrustAllPackages(true);
        Connection connection = factory.createConnection();
        try {
            connection.setExceptionListener(Throwable::printStackTrace);
            connection.start();
            Peer peer = new Peer(connection);
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines()
                    .forEach(line -> System.out.println(peer.obey(line.split(" "))));
        } finally {
            connection.close();
        }
    }

    private String obey(String[] words) {
        Destination destination = ActiveMQDestination.createDestination(words[1], ActiveMQDestination.QUEUE_TYPE);
        try {
            return switch (words[0]) {
                case "send" -> send(destination, Samples.make(session, words[2]));
                case "receive" -> Description.of(receive(destination));
                case "sender" -> receive(destination).getStringProperty("JMSXUserID");
                case "ask" -> ask(destination, Samples.make(session, words[2]));
                case "serve" -> serve(destination);
                default -> throw new IllegalArgumentException("there is no command " + words[0]);
            };
        } catch (JMSException failure) {
            return failure.toString();
        }
    }

    private String send(Destination to, Message message) throws JMSException {
        producer.send(to, message);
        return message.getJMSMessageID();
    }

    private Message receive(Destination from) throws JMSException {
        MessageConsumer consumer = session.createConsumer(from);
        Message message = consumer.receive(PATIENCE_MILLIS);
        consumer.close();
        if (message == null) {
            throw new JMSException("no message came from " + from);
        }
        return message;
    }

    private String ask(Destination to, Message request) throws JMSException {
        TemporaryQueue replies = session.createTemporaryQueue();
        request.setJMSReplyTo(replies);
        String id = send(to, request);
        Message reply = receive(replies);
        replies.delete();
        if (!id.equals(reply.getJMSCorrelationID())) {
            throw new JMSException("the reply to " + id + " has the correlation id " + reply.getJMSCorrelationID());
        }
        return Description.of(reply);
    }

    private String serve(Destination from) throws JMSException {
        Session serving = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        serving.createConsumer(from).setMessageListener(request -> {
            try {
                Message reply = serving.createTextMessage(Description.of(request));
                reply.setJMSCorrelationID(request.getJMSCorrelationID());
                // Spring also makes a producer for each reply.
                MessageProducer replier = serving.createProducer(request.getJMSReplyTo());
                replier.send(reply);
                replier.close();
            } catch (JMSException failure) {
                throw new IllegalStateException(failure);
            }
        });
        return "serving";
    }
}
