import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.StreamMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSession;

/**
 * Acts as the application of the ActiveMQ broker at the URL in its argument. Each line of
 * standard input is an order and its URL-encoded arguments, and is answered with one line.
 */
public final class Source {
    private final ActiveMQConnection connection;
    private final ActiveMQSession session;
    private final MessageProducer producer;
    private final StringBuilder answer = new StringBuilder();
    private Session holder;

    private Source(String url) throws JMSException {
        connection = (ActiveMQConnection) new ActiveMQConnectionFactory(url).createConnection();
        connection.getRedeliveryPolicy().setMaximumRedeliveries(0);
        connection.start();
        session = (ActiveMQSession) connection.createSession(true, Session.SESSION_TRANSACTED);
        producer = session.createProducer(null);
    }

    public static void main(String[] args) throws Exception {
        Source source = new Source(args[0]);
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            for (int i = 0; i < words.length; i++) {
                words[i] = URLDecoder.decode(words[i], StandardCharsets.UTF_8);
            }
            System.out.println(source.obey(words));
        }
        source.connection.close();
    }

    private String obey(String[] words) throws Exception {
        answer.setLength(0);
        Queue queue = session.createQueue(words[1]);
        switch (words[0]) {
            case "texts" -> sendTexts(queue, Integer.parseInt(words[2]));
            case "bytes" -> sendBytes(queue, Integer.parseInt(words[2]));
            case "blob" -> send(queue, session.createBlobMessage(URI.create("http://127.0.0.1/blob").toURL()));
            case "kinds" -> sendKinds(queue);
            case "headers" -> sendHeaders(queue);
            case "poison" -> poison(queue);
            case "hold" -> hold(queue);
            case "release" -> holder.close();
            case "touch" -> session.createConsumer(queue).close();
            case "browse" -> browse(queue);
            default -> throw new IllegalArgumentException("no order is called " + words[0]);
        }
        session.commit();
        return answer.toString();
    }

    private void send(Queue queue, Message message) throws JMSException {
        send(queue, message, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 0);
    }

    /** Sends a message, and adds its id to the answer. */
    private void send(Queue queue, Message message, int mode, int priority, long timeToLive) throws JMSException {
        producer.send(queue, message, mode, priority, timeToLive);
        answer.append(message.getJMSMessageID()).append(' ');
    }

    /** The messages are in three groups, since a group ties its messages to one consumer of the source. */
    private void sendTexts(Queue queue, int count) throws JMSException {
        for (int i = 0; i < count; i++) {
            Message message = session.createTextMessage("text " + i);
            message.setStringProperty("JMSXGroupID", "group " + i % 3);
            send(queue, message);
        }
    }

    private void sendBytes(Queue queue, int size) throws JMSException {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(new byte[size]);
        send(queue, message);
    }

    /** Sends a message of each kind, first plain and then compressed. */
    private void sendKinds(Queue queue) throws JMSException {
        for (boolean compressed : new boolean[] {false, true}) {
            connection.setUseCompression(compressed);
            send(queue, session.createMessage());
            send(queue, session.createTextMessage());
            send(queue, session.createTextMessage("a\0é😀"));
            sendBytes(queue, 4);
            MapMessage map = session.createMapMessage();
            map.setChar("char", 'é');
            map.setBytes("bytes", new byte[] {1, 2});
            map.setObject("nested", Map.of("list", List.of((short) 1, "two")));
            send(queue, map);
            StreamMessage stream = session.createStreamMessage();
            stream.writeInt(7);
            stream.writeFloat(1.5f);
            stream.writeString("😀");
            send(queue, stream);
            send(queue, session.createObjectMessage("hi"));
        }
        connection.setUseCompression(false);
    }

    /** Sends a message with every header, and a non-persistent request. The answer starts with the first one's two times. */
    private void sendHeaders(Queue queue) throws JMSException {
        Message message = session.createTextMessage("headers");
        message.setJMSType("order");
        message.setJMSCorrelationID("c-1");
        message.setJMSReplyTo(session.createTopic("replies"));
        message.setStringProperty("JMSXGroupID", "cab-7");
        message.setIntProperty("JMSXGroupSeq", 3);
        message.setBooleanProperty("boolean", true);
        message.setByteProperty("byte", (byte) -1);
        message.setShortProperty("short", (short) -2);
        message.setIntProperty("int", -3);
        message.setLongProperty("long", Long.MIN_VALUE);
        message.setFloatProperty("float", 0.1f);
        message.setDoubleProperty("double", 0.1);
        message.setStringProperty("string", "\0😀");
        send(queue, message, DeliveryMode.PERSISTENT, 9, 3_600_000);
        answer.insert(0, message.getJMSTimestamp() + " " + message.getJMSExpiration() + " ");

        Message request = session.createTextMessage("request");
        request.setJMSReplyTo(session.createTemporaryQueue());
        send(queue, request, DeliveryMode.NON_PERSISTENT, 0, 0);
    }

    /** Rolls back the queue's first message, which sends it to ActiveMQ.DLQ. */
    private void poison(Queue queue) throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue);
        consumer.receive();
        session.rollback();
        consumer.close();
    }

    /** Receives the queue's first message, and leaves it unacknowledged until the order "release". */
    private void hold(Queue queue) throws JMSException {
        holder = connection.createSession(false, Session.CLIENT_ACKNOWLEDGE);
        holder.createConsumer(holder.createQueue(queue.getQueueName() + "?consumer.prefetchSize=0")).receive();
    }

    private void browse(Queue queue) throws JMSException {
        Session browsing = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        QueueBrowser browser = browsing.createBrowser(queue);
        Enumeration<?> messages = browser.getEnumeration();
        for (Object message : Collections.list(messages)) {
            answer.append(((Message) message).getJMSMessageID()).append(' ');
        }
        browsing.close();
    }
}
