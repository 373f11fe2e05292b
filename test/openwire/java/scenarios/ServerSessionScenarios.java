package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static org.junit.Assert.assertEquals;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.ConnectionConsumer;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.ServerSession;
import javax.jms.ServerSessionPool;
import javax.jms.Session;
import org.junit.Test;

/** An application server consumes through a ConnectionConsumer, which belongs to no session that the broker was told of. */
public class ServerSessionScenarios extends Scenario {
    private final BlockingQueue<Message> received = new LinkedBlockingQueue<>();

    /** Returns a pool of one session, which handles each message in the caller's thread. */
    private ServerSessionPool pool(Client client) throws JMSException {
        client.session.setMessageListener(received::add);
        ServerSession only = new ServerSession() {
            @Override
            public Session getSession() {
                return client.session;
            }

            @Override
            public void start() {
                client.session.run();
            }
        };
        return () -> only;
    }

    private void expectReceived(String... texts) throws Exception {
        for (String text : texts) {
            assertEquals(text, describe(next(received)));
        }
    }

    @Test
    public void aConnectionConsumerReadsAQueue() throws Exception {
        Client client = connect();
        ConnectionConsumer consumer = client.connection.createConnectionConsumer(queue, null, pool(client), 2);
        Client sender = connect();
        sender.send(queue, numbers(10));
        expectReceived(numbers(10));
        eventually("every message is acknowledged", () -> sender.browse(queue, null).isEmpty());
        consumer.close();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void aConnectionConsumerReadsADurableSubscription() throws Exception {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.clientID=" + unique("client"));
        client.session.createDurableSubscriber(topic, "pooled").close();
        client.send(topic, numbers(10));
        client.connection.createDurableConnectionConsumer(topic, "pooled", null, pool(client), 2);
        expectReceived(numbers(10));
    }
}
