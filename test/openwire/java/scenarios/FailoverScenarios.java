package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;

import java.util.Arrays;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.TemporaryQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.transport.DefaultTransportListener;
import org.junit.Test;

/** A failover: client whose socket is cut carries on. In a cluster it moves to the other gateway. The Go tests kill gateways. */
public class FailoverScenarios extends Scenario {
    /** Cuts the client's socket, and waits until it has reconnected and the broker has restored its consumers. */
    private static void cutAndAwaitReturn(Client client) throws Exception {
        BlockingQueue<Boolean> resumptions = new LinkedBlockingQueue<>();
        client.connection.addTransportListener(new DefaultTransportListener() {
            @Override
            public void transportResumed() {
                resumptions.add(true);
            }
        });
        client.cut();
        next(resumptions);
        client.session.createConsumer(new ActiveMQTopic(unique("unused"))).close();
    }

    @Test
    public void aProducerAndAConsumerCarryOn() throws Exception {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE, "jms.sendAcksAsync=false");
        MessageConsumer consumer = client.consume(queue);
        for (String number : numbers(3)) {
            client.send(queue, number);
            expect(consumer, number);
            cutAndAwaitReturn(client);
        }
        client.close();
        expectLeft(queue);
    }

    @Test
    public void prefetchedMessagesArriveOnce() throws Exception {
        connect().fill(queue, numbers(50));
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = client.consume(queue);
        for (String number : numbers(50)) {
            assertEquals(number, text(next(consumer)));
            if (number.equals("9")) {
                cutAndAwaitReturn(client);
            }
        }
        client.close();
        expectLeft(queue);
    }

    @Test
    public void whatWasNotAcknowledgedComesAgain() throws Exception {
        connect().send(queue, "a");
        Client client = connectTo(failoverUrl(), CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a");
        cutAndAwaitReturn(client);
        Message again = next(consumer);
        assertEquals("a", text(again));
        again.acknowledge();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void anOpenTransactionsSendsAreStoredOnce() throws Exception {
        Client client = connectTo(failoverUrl(), SESSION_TRANSACTED);
        client.send(queue, "a");
        cutAndAwaitReturn(client);
        client.send(queue, "b");
        client.session.commit();
        expectLeft(queue, "a", "b");
    }

    @Test
    public void aDurableSubscriberKeepsItsClientIdAndMissesNothing() throws Exception {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE, "jms.clientID=" + unique("client"));
        MessageConsumer subscriber = client.session.createDurableSubscriber(topic, "steady");
        Client sender = connect();
        sender.send(topic, "before");
        cutAndAwaitReturn(client);
        sender.send(topic, "after");
        assertEquals("before", text(next(subscriber)));
        assertEquals("after", text(next(subscriber)));
    }

    @Test
    public void aTopicSubscriberIsRestored() throws Exception {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        MessageConsumer subscriber = client.consume(topic);
        cutAndAwaitReturn(client);
        client.send(topic, "after");
        expect(subscriber, "after");
    }

    @Test
    public void aTemporaryQueueIsRestored() throws Exception {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        TemporaryQueue replies = client.session.createTemporaryQueue();
        MessageConsumer consumer = client.consume(replies);
        cutAndAwaitReturn(client);
        connect(AUTO_ACKNOWLEDGE, "jms.watchTopicAdvisories=false").send(replies, "after");
        expect(consumer, "after");
    }

    @Test
    public void aPullingConsumerIsRestored() throws Exception {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=0");
        MessageConsumer consumer = client.consume(queue);
        FutureTask<Message> received = new FutureTask<>(consumer::receive);
        Thread receiver = new Thread(received);
        receiver.start();
        // The client repeats its last pull when it reconnects, but discards one that is made while it is disconnected.
        eventually("the pull has been sent",
                () -> Arrays.stream(receiver.getStackTrace()).anyMatch(frame -> frame.getMethodName().equals("dequeue")));
        cutAndAwaitReturn(client);
        connect().send(queue, "after");
        assertEquals("after", text(received.get()));
    }

    @Test
    public void aTokenThatIsNotSharedCanReconnect() throws Exception {
        Client client = new Client(open(factory(failoverUrl(), System.getenv("OPENWIRE_ROAMING_PASSWORD"))), AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = client.consume(queue);
        cutAndAwaitReturn(client);
        client.send(queue, "after");
        expect(consumer, "after");
    }
}
