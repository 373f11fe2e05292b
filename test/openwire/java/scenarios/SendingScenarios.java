package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** Sends that do not wait, and what a sender can say about when its message is delivered. */
public class SendingScenarios extends Scenario {
    @Test
    public void asynchronousSendsAreStoredBeforeTheConnectionCloses() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.useAsyncSend=true");
        client.send(queue, numbers(200));
        client.close();
        expectLeft(queue, numbers(200));
    }

    @Test
    public void aProducerWindowKeepsOpening() throws JMSException {
        // Each message counts as more than 1 KiB, so the producer stops after four unless the broker confirms them.
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.useAsyncSend=true", "jms.producerWindowSize=4096");
        client.send(queue, numbers(100));
        expect(connect().consume(queue), numbers(100));
    }

    @Test
    public void aProducerWindowGetsBackAllThatALargeMessageTook() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.producerWindowSize=4096");
        client.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        MessageConsumer subscriber = connect().consume(topic);
        // The emoji and the NUL are longer on the wire than in UTF-8, so a broker that counted the latter would fall behind.
        String large = "🚚\0".repeat(1000);
        for (int i = 0; i < 20; i++) {
            client.send(topic, client.text(large, "padding", large));
            expect(subscriber, large);
        }
    }

    @Test
    public void aProducerWindowKeepsOpeningInATransaction() throws JMSException {
        Client client = connect(SESSION_TRANSACTED, "jms.producerWindowSize=4096");
        client.send(queue, numbers(30));
        client.session.commit();
        expectLeft(queue, numbers(30));
    }

    @Test
    public void aCallbackReportsThatEachMessageIsStored() throws Exception {
        Client client = connect();
        BlockingQueue<String> outcomes = new LinkedBlockingQueue<>();
        for (String number : numbers(20)) {
            ((ActiveMQMessageProducer) client.producer).send(queue, client.text(number), new AsyncCallback() {
                @Override
                public void onSuccess() {
                    outcomes.add("stored");
                }

                @Override
                public void onException(JMSException failure) {
                    outcomes.add(failure.toString());
                }
            });
        }
        for (int i = 0; i < 20; i++) {
            assertEquals("stored", next(outcomes));
        }
        expectLeft(queue, numbers(20));
    }

    @Test
    public void aQueueKeepsNonPersistentMessagesForALaterConsumer() throws JMSException {
        Client client = connect();
        client.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        client.send(queue, "a", "b");
        client.close();
        expect(connect().consume(queue), "a", "b");
    }

    @Test
    public void anExpiredMessageIsNotDelivered() throws Exception {
        Client client = connect();
        client.producer.send(queue, client.text("expired"), DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 50);
        client.producer.send(queue, client.text("fresh"), DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 3_600_000);
        Thread.sleep(100);
        // The client's own check is off, so it is the broker that must drop the message.
        expect(connect(AUTO_ACKNOWLEDGE, "jms.consumerExpiryCheckEnabled=false").consume(queue), "fresh");
    }

    @Test
    public void aMessageThatExpiresInTheClientMakesRoomForTheNext() throws Exception {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=1");
        MessageConsumer consumer = client.consume(queue);
        client.producer.send(queue, client.text("expired"), DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 300);
        client.send(queue, "fresh");
        Thread.sleep(350);
        expect(consumer, "fresh");
        client.close();
        expectLeft(queue);
    }

    @Test
    public void higherPrioritiesGoFirst() throws JMSException {
        Client client = connect();
        for (int priority : new int[] {4, 0, 9, 5}) {
            client.producer.send(queue, client.text("" + priority), DeliveryMode.PERSISTENT, priority, 0);
        }
        MessageConsumer consumer = connect().consume(queue);
        if (ON_ACTIVEMQ) {
            // ActiveMQ ignores priorities unless the queue's policy has prioritizedMessages.
            expect(consumer, "4", "0", "9", "5");
        } else {
            expect(consumer, "9", "5", "4", "0");
        }
    }

    private void expectDelay(Destination destination, Object millis) throws JMSException {
        MessageConsumer consumer = connect().consume(destination);
        Client client = connect();
        long began = System.nanoTime();
        client.send(destination, client.text("delayed", ScheduledMessage.AMQ_SCHEDULED_DELAY, millis));
        expect(consumer, "delayed");
        long waited = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began);
        assertTrue("it came after " + waited + " ms", waited >= 990);
    }

    @Test
    public void aDelayedMessageComesAfterItsDelay() throws JMSException {
        expectDelay(queue, 1000L);
    }

    @Test
    public void aDelayMayBeGivenAsText() throws JMSException {
        expectDelay(queue, "1000");
    }

    @Test
    public void aDelayedMessageDoesNotHoldUpLaterOnes() throws JMSException {
        Client client = connect();
        client.send(queue, client.text("in an hour", ScheduledMessage.AMQ_SCHEDULED_DELAY, 3_600_000));
        client.send(queue, "now");
        expectLeft(queue, "now");
    }

    @Test
    public void aDelayAppliesToADurableSubscription() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.clientID=" + unique("client"));
        MessageConsumer subscriber = client.session.createDurableSubscriber(topic, "delayed");
        client.send(topic, client.text("in an hour", ScheduledMessage.AMQ_SCHEDULED_DELAY, 3_600_000));
        client.send(topic, client.text("soon", ScheduledMessage.AMQ_SCHEDULED_DELAY, 100));
        expect(subscriber, "soon");
    }

    @Test
    public void aDelayAppliesToASubscriberThatIsNotDurable() throws JMSException {
        expectDelay(topic, 1000L);
    }

    @Test
    public void anExpiredMessageIsADeadLetterOnlyOnActiveMQ() throws Exception {
        // The Go test gives this queue the same queue for dead letters as ActiveMQ has.
        Queue source = new ActiveMQQueue(unique("poison"));
        Client client = connect();
        Message expired = client.text("expired", "source", source.getQueueName());
        client.producer.send(source, expired, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 50);
        Thread.sleep(100);
        expectLeft(source);

        Queue deadLetters = new ActiveMQQueue("ActiveMQ.DLQ");
        MessageConsumer consumer = client.consume(deadLetters, "source = '" + source.getQueueName() + "'");
        if (ON_ACTIVEMQ) {
            assertEquals("expired", text(next(consumer)));
        } else {
            client.send(deadLetters, client.text(MARKER, "source", source.getQueueName()));
            expect(consumer, MARKER);
        }
    }
}
