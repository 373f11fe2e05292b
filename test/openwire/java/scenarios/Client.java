package scenarios;

import static javax.jms.Session.SESSION_TRANSACTED;

import java.io.IOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.transport.DefaultTransportListener;

/** A started connection with one session, and a producer that can send anywhere. */
final class Client {
    final ActiveMQConnection connection;
    final Session session;
    final MessageProducer producer;

    /** What the connection's ExceptionListener has been told. */
    final BlockingQueue<JMSException> failures = new LinkedBlockingQueue<>();

    Client(ActiveMQConnection connection, int mode) throws JMSException {
        this.connection = connection;
        connection.setExceptionListener(failures::add);
        connection.start();
        session = connection.createSession(mode == SESSION_TRANSACTED, mode);
        producer = session.createProducer(null);
    }

    TextMessage text(String text) throws JMSException {
        return session.createTextMessage(text);
    }

    /** Returns a text message with one property. */
    TextMessage text(String text, String property, Object value) throws JMSException {
        TextMessage message = text(text);
        message.setObjectProperty(property, value);
        return message;
    }

    void send(Destination to, String... texts) throws JMSException {
        for (String text : texts) {
            send(to, text(text));
        }
    }

    void send(Destination to, Message message) throws JMSException {
        producer.send(to, message);
    }

    /** Sends many texts in one transaction, which spares the wait for the disk after each. */
    void fill(Destination to, String... texts) throws JMSException {
        Session batch = connection.createSession(true, SESSION_TRANSACTED);
        MessageProducer batchProducer = batch.createProducer(to);
        for (String text : texts) {
            batchProducer.send(batch.createTextMessage(text));
        }
        batch.commit();
        batch.close();
    }

    MessageConsumer consume(Destination from) throws JMSException {
        return session.createConsumer(from);
    }

    MessageConsumer consume(Destination from, String selector) throws JMSException {
        return session.createConsumer(from, selector);
    }

    /** Returns the texts that a browser lists. The selector may be null. */
    List<String> browse(Queue queue, String selector) throws JMSException {
        QueueBrowser browser = session.createBrowser(queue, selector);
        List<String> texts = new ArrayList<>();
        Enumeration<?> messages = browser.getEnumeration();
        while (messages.hasMoreElements()) {
            texts.add(((TextMessage) messages.nextElement()).getText());
        }
        browser.close();
        return texts;
    }

    /** Returns once the broker has answered a command, and so has read what this connection sent before. */
    void roundTrip() throws JMSException {
        session.createTemporaryQueue();
    }

    /** Closes the socket under the client, as a network failure would. The broker gets no goodbye. */
    void cut() throws IOException, InterruptedException {
        BlockingQueue<IOException> endings = new LinkedBlockingQueue<>();
        connection.addTransportListener(new DefaultTransportListener() {
            @Override
            public void onException(IOException failure) {
                endings.add(failure);
            }
        });
        connection.getTransport().narrow(Socket.class).close();
        if (!connection.getTransport().isFaultTolerant()) {
            // The client cleans up in the background, and closing the connection meanwhile would throw.
            Scenario.next(endings);
        }
    }

    void close() throws JMSException {
        connection.close();
    }
}
