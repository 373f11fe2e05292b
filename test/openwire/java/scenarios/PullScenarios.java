package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import org.junit.Test;

/** With prefetch 0 the client asks for each message, and the broker times its waits. */
public class PullScenarios extends Scenario {
    private Client connectPulling(int mode) throws JMSException {
        return connect(mode, "jms.prefetchPolicy.all=0");
    }

    private MessageConsumer pullingConsumer() throws JMSException {
        return connectPulling(AUTO_ACKNOWLEDGE).consume(queue);
    }

    @Test
    public void receiveWaitsForAMessage() throws Exception {
        MessageConsumer consumer = pullingConsumer();
        Future<Message> received = inBackground(consumer::receive);
        connect().send(queue, "a");
        assertEquals("a", describe(received.get()));
    }

    @Test
    public void aTimedReceiveEndsWithNothingAfterItsTime() throws JMSException {
        MessageConsumer consumer = pullingConsumer();
        long began = System.nanoTime();
        assertNull(consumer.receive(300));
        long waited = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began);
        assertTrue("it waited only " + waited + " ms", waited >= 290);
        connect().send(queue, "a");
        expect(consumer, "a");
    }

    @Test
    public void receiveNoWaitReturnsWhatIsThere() throws JMSException {
        MessageConsumer consumer = pullingConsumer();
        assertNull(consumer.receiveNoWait());
        connect().send(queue, "a", "b");
        for (String text : List.of("a", "b")) {
            Message message = consumer.receiveNoWait();
            assertNotNull("the stored message " + text + " was not returned", message);
            assertEquals(text, describe(message));
        }
        assertNull(consumer.receiveNoWait());
    }

    @Test
    public void aConsumerTakesNothingThatItHasNotAskedFor() throws JMSException {
        MessageConsumer first = pullingConsumer();
        MessageConsumer second = pullingConsumer();
        connect().send(queue, "a", "b", "c", "d", "e");
        expect(second, "a", "b");
        expect(first, "c");
        expect(second, "d");
        expect(first, "e");
    }

    @Test
    public void aReceiveThatHasEndedTakesNothingLater() throws JMSException {
        MessageConsumer idle = pullingConsumer();
        assertNull(idle.receive(20));
        assertNull(idle.receiveNoWait());
        connect().send(queue, "a");
        expect(pullingConsumer(), "a");
    }

    @Test
    public void twoWaitingConsumersGetOneMessageEach() throws Exception {
        MessageConsumer first = pullingConsumer();
        MessageConsumer second = pullingConsumer();
        Future<Message> one = inBackground(first::receive);
        Future<Message> other = inBackground(second::receive);
        connect().send(queue, "a", "b");
        assertEquals(Set.of("a", "b"), Set.of(describe(one.get()), describe(other.get())));
    }

    @Test
    public void aPullTakesASelector() throws JMSException {
        Client client = connectPulling(AUTO_ACKNOWLEDGE);
        client.send(queue, client.text("low", "n", 1));
        client.send(queue, client.text("high", "n", 2));
        MessageConsumer consumer = client.consume(queue, "n > 1");
        expect(consumer, "high");
        assertNull(consumer.receiveNoWait());
    }

    @Test
    public void severalPullsMayPrecedeAnAcknowledgement() throws JMSException {
        connect().send(queue, "a", "b", "c", "d");
        Client client = connectPulling(CLIENT_ACKNOWLEDGE);
        expect(client.consume(queue), "a", "b", "c").acknowledge();
        expect(connect().consume(queue), "d");
    }

    @Test
    public void pullsWorkInATransaction() throws JMSException {
        connect().send(queue, "a", "b", "c");
        Client client = connectPulling(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a", "b");
        client.session.rollback();
        expect(consumer, "a!", "b!");
        client.session.commit();
        client.close();
        expectLeft(queue, "c");
    }

    @Test
    public void aTopicSubscriberCanPull() throws JMSException {
        MessageConsumer subscriber = connectPulling(AUTO_ACKNOWLEDGE).consume(topic);
        assertNull(subscriber.receive(20));
        connect().send(topic, "a", "b");
        expect(subscriber, "a", "b");
        assertNull(subscriber.receiveNoWait());
    }

    @Test
    public void aDurableSubscriberCanPull() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=0", "jms.clientID=" + unique("client"));
        MessageConsumer subscriber = client.session.createDurableSubscriber(topic, "pulling");
        connect().send(topic, "a", "b");
        expect(subscriber, "a", "b");
        assertNull(subscriber.receiveNoWait());
    }
}
