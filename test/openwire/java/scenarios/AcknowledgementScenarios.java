package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.DUPS_OK_ACKNOWLEDGE;
import static org.apache.activemq.ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Each acknowledgement mode consumes what it should, and keeps messages flowing past the prefetch. */
public class AcknowledgementScenarios extends Scenario {
    /** Receives many messages, acknowledges only the last, and checks that none is left. */
    private void expectAllConsumed(int count, int mode, String... options) throws JMSException {
        Client client = connect(mode, options);
        // The consumer comes first, because ActiveMQ can pause for 30 s in a backlog that nobody acknowledges.
        MessageConsumer consumer = client.consume(queue);
        client.fill(queue, numbers(count));
        expect(consumer, numbers(count)).acknowledge();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void autoAcknowledgeConsumesWhatWasReceivedAndNoMore() throws JMSException {
        Client client = connect();
        client.send(queue, "a", "b", "c");
        expect(client.consume(queue), "a", "b");
        client.close();
        expectLeft(queue, "c");
    }

    @Test
    public void autoAcknowledgeGoesPastThePrefetch() throws JMSException {
        expectAllConsumed(50, AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=1");
    }

    @Test
    public void aListenerAcknowledgesByReturning() throws Exception {
        Client client = connect();
        client.send(queue, "a", "b");
        BlockingQueue<Message> received = new LinkedBlockingQueue<>();
        client.consume(queue).setMessageListener(received::add);
        assertEquals("a", describe(next(received)));
        assertEquals("b", describe(next(received)));
        // Stopping waits for the listener to return.
        client.connection.stop();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void anAcknowledgementCanWaitForTheBrokersAnswer() throws JMSException {
        expectAllConsumed(5, CLIENT_ACKNOWLEDGE, "jms.sendAcksAsync=false");
    }

    @Test
    public void dupsOkConsumesEverything() throws JMSException {
        expectAllConsumed(55, DUPS_OK_ACKNOWLEDGE, "jms.prefetchPolicy.all=10");
    }

    @Test
    public void dupsOkOnATopicGoesPastThePrefetch() throws JMSException {
        MessageConsumer consumer = connect(DUPS_OK_ACKNOWLEDGE, "jms.prefetchPolicy.all=10").consume(topic);
        connect().fill(topic, numbers(55));
        expect(consumer, numbers(55));
    }

    @Test
    public void optimizedAcknowledgementsConsumeEverything() throws JMSException {
        expectAllConsumed(55, AUTO_ACKNOWLEDGE, "jms.optimizeAcknowledge=true", "jms.prefetchPolicy.all=10");
    }

    @Test
    public void optimizedAcknowledgementsWorkWithALargePrefetch() throws JMSException {
        // The client acknowledges only after 65% of its prefetch, which is more than a Go consumer may hold.
        expectAllConsumed(2500, AUTO_ACKNOWLEDGE, "jms.optimizeAcknowledge=true", "jms.prefetchPolicy.all=3000");
    }

    @Test
    public void clientAcknowledgeCoversEverythingReceivedSoFar() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        client.send(queue, "a", "b", "c", "d");
        MessageConsumer consumer = client.consume(queue);
        Message first = expect(consumer, "a");
        expect(consumer, "b");
        first.acknowledge();
        expect(consumer, "c");
        client.close();
        expectLeft(queue, "c!", "d");
    }

    @Test
    public void clientAcknowledgeCoversEveryConsumerOfTheSession() throws JMSException {
        Queue other = new ActiveMQQueue(unique("other"));
        Client client = connect(CLIENT_ACKNOWLEDGE);
        client.send(queue, "a");
        client.send(other, "b");
        expect(client.consume(queue), "a");
        expect(client.consume(other), "b").acknowledge();
        client.close();
        expectLeft(queue);
        expectLeft(other);
    }

    @Test
    public void clientAcknowledgeMayWaitForMoreThanASmallPrefetch() throws JMSException {
        expectAllConsumed(40, CLIENT_ACKNOWLEDGE, "jms.prefetchPolicy.all=2");
    }

    @Test
    public void clientAcknowledgeMayWaitForMoreThanTheDefaultPrefetch() throws JMSException {
        expectAllConsumed(2500, CLIENT_ACKNOWLEDGE);
    }

    @Test
    public void clientAcknowledgeWorksWithALargePrefetch() throws JMSException {
        // The client reports progress only after half its prefetch, which is more than a Go consumer may hold.
        expectAllConsumed(3500, CLIENT_ACKNOWLEDGE, "jms.prefetchPolicy.all=3000");
    }

    @Test
    public void clientAcknowledgeWorksWithLargeMessages() throws JMSException {
        // A broker that counted bytes against the prefetch would stop before the client reports any progress.
        String[] texts = new String[40];
        Arrays.fill(texts, "x".repeat(200_000));
        Client client = connect(CLIENT_ACKNOWLEDGE, "jms.prefetchPolicy.all=100");
        client.send(queue, texts);
        expect(client.consume(queue), texts).acknowledge();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void individualAcknowledgeCoversOneMessage() throws JMSException {
        Client client = connect(INDIVIDUAL_ACKNOWLEDGE);
        client.send(queue, "a", "b", "c");
        MessageConsumer consumer = client.consume(queue);
        Message second = expect(consumer, "a", "b");
        expect(consumer, "c");
        second.acknowledge();
        client.close();
        expectLeft(queue, "a!", "c!");
    }

    @Test
    public void individualAcknowledgementsMayComeInAnyOrder() throws JMSException {
        Client client = connect(INDIVIDUAL_ACKNOWLEDGE, "jms.prefetchPolicy.all=4");
        client.fill(queue, numbers(20));
        MessageConsumer consumer = client.consume(queue);
        List<Message> received = new ArrayList<>();
        for (String number : numbers(20)) {
            received.add(expect(consumer, number));
        }
        Collections.reverse(received);
        for (Message message : received) {
            message.acknowledge();
        }
        client.close();
        expectLeft(queue);
    }

    @Test
    public void aConsumerHoldsNoMoreThanItsPrefetch() throws JMSException {
        Client idle = connect(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=2");
        MessageConsumer holder = idle.consume(queue);
        idle.send(queue, "a", "b", "c", "d");
        expect(connect().consume(queue), "c", "d");
        expect(holder, "a", "b");
    }

    @Test
    public void acknowledgingATopicMessageIsHarmless() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE, "jms.sendAcksAsync=false");
        MessageConsumer consumer = client.consume(topic);
        client.send(topic, "a");
        expect(consumer, "a").acknowledge();
        client.send(topic, MARKER);
        expect(consumer, MARKER);
        assertNull(client.failures.poll());
    }
}
