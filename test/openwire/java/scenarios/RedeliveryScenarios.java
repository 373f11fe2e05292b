package scenarios;

import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.RedeliveryPolicy;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** What was not acknowledged comes again, is marked if the application has seen it, and ends as a dead letter. */
public class RedeliveryScenarios extends Scenario {
    /** ActiveMQ's queue for dead letters. The Go test declares it for Mooring's queues whose names start with "poison.". */
    private static final Queue DECLARED_DEAD_LETTERS = new ActiveMQQueue("ActiveMQ.DLQ");

    /** The client gives up on a message after this many deliveries. */
    private static final int DELIVERIES = 1 + RedeliveryPolicy.DEFAULT_MAXIMUM_REDELIVERIES;

    private static int deliveryCount(Message message) throws JMSException {
        return message.getIntProperty("JMSXDeliveryCount");
    }

    /** Checks the queue after a consumer of "seen" and "prefetched" has ended with only the first received. */
    private void expectOnlyTheSeenOneRedelivered(Client client) throws JMSException {
        MessageConsumer successor = client.consume(queue);
        assertEquals(2, deliveryCount(expect(successor, "seen!")));
        assertEquals(1, deliveryCount(expect(successor, "prefetched")));
    }

    @Test
    public void recoverStartsAgainAfterTheLastAcknowledgement() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        client.send(queue, "a", "b", "c", "d");
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a").acknowledge();
        expect(consumer, "b", "c");
        client.session.recover();
        assertEquals(2, deliveryCount(expect(consumer, "b!")));
        expect(consumer, "c!", "d").acknowledge();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void recoverWorksOnATopic() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = client.consume(topic);
        client.send(topic, "a");
        expect(consumer, "a");
        client.session.recover();
        client.send(topic, MARKER);
        expect(consumer, "a!", MARKER);
    }

    @Test
    public void closingAConsumerReturnsItsMessages() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        client.send(queue, "seen", "prefetched");
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "seen");
        consumer.close();
        expectOnlyTheSeenOneRedelivered(client);
    }

    @Test
    public void closingASessionReturnsItsMessages() throws JMSException {
        Client client = connect();
        client.send(queue, "seen", "prefetched");
        Session session = client.connection.createSession(false, CLIENT_ACKNOWLEDGE);
        expect(session.createConsumer(queue), "seen");
        session.close();
        expectOnlyTheSeenOneRedelivered(client);
    }

    @Test
    public void closingAConnectionReturnsItsMessages() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        client.send(queue, "seen", "prefetched");
        expect(client.consume(queue), "seen");
        client.close();
        expectOnlyTheSeenOneRedelivered(connect());
    }

    @Test
    public void aLostConnectionReturnsItsMessagesMarked() throws Exception {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        connect().send(queue, "seen");
        expect(client.consume(queue), "seen");
        client.cut();
        expect(connect().consume(queue), "seen!");
    }

    @Test
    public void messagesThatWereOnlyPrefetchedAreNeverMarked() throws JMSException {
        Client client = connect();
        client.send(queue, "a", "b");
        // This is more often than a message may be delivered, so a broker that counted these would make dead letters.
        for (int i = 0; i < 12; i++) {
            MessageConsumer consumer = client.consume(queue);
            client.roundTrip();
            consumer.close();
        }
        client.close();
        expectLeft(queue, "a", "b");
    }

    @Test
    public void theDeliveryCountRisesWithEachConsumer() throws JMSException {
        connect().send(queue, "a");
        for (int count = 1; count <= 3; count++) {
            Client client = connect(CLIENT_ACKNOWLEDGE);
            assertEquals(count, deliveryCount(next(client.consume(queue))));
            client.close();
        }
    }

    @Test
    public void aRollbackAndThenACloseCountAsOneDelivery() throws JMSException {
        // A transacted JmsTemplate does this, and so does a listener container that caches no consumers.
        connect().send(queue, "a");
        for (int count = 1; count <= DELIVERIES; count++) {
            Client client = connect(SESSION_TRANSACTED);
            assertEquals(count, deliveryCount(next(client.consume(queue))));
            client.session.rollback();
            client.close();
        }
    }

    @Test
    public void theDeliveryCountIncludesRollbacksOfAnEarlierConsumer() throws JMSException {
        connect().send(queue, "a");
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        for (int count = 1; count <= 3; count++) {
            assertEquals(count, deliveryCount(next(consumer)));
            client.session.rollback();
        }
        client.close();
        // ActiveMQ counts all the deliveries to one consumer as one.
        assertEquals(ON_ACTIVEMQ ? 2 : 4, deliveryCount(expect(connect().consume(queue), "a!")));
    }

    /** Rolls a message back until the client gives up on it, and returns a selector that finds its dead letter. */
    private String poison(Queue source) throws JMSException {
        Client sender = connect();
        Message poison = sender.text("poison", "source", source.getQueueName());
        sender.send(source, poison);
        sender.send(source, "wholesome");

        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(source);
        for (int count = 1; count <= DELIVERIES; count++) {
            Message message = next(consumer);
            assertEquals("poison", text(message));
            assertEquals(count, deliveryCount(message));
            client.session.rollback();
        }
        expect(consumer, "wholesome");
        client.session.commit();
        client.close();
        expectLeft(source);
        return "JMSMessageID = '" + poison.getJMSMessageID() + "'";
    }

    @Test
    public void aPoisonMessageBecomesADeadLetter() throws JMSException {
        Queue source = new ActiveMQQueue(unique("poison"));
        String selector = poison(source);

        Message dead = next(connect().consume(DECLARED_DEAD_LETTERS, selector));
        assertEquals("poison", text(dead));
        assertEquals(source.getQueueName(), dead.getStringProperty("source"));
        assertEquals(source, ((ActiveMQMessage) dead).getOriginalDestination());
        String cause = dead.getStringProperty("dlqDeliveryFailureCause");
        assertTrue(cause, String.valueOf(cause).contains("exceeds redelivery policy limit"));
    }

    @Test
    public void deadLettersGoToTheBrokersOwnQueueByDefault() throws JMSException {
        String selector = poison(queue);
        Queue deadLetters = new ActiveMQQueue(ON_ACTIVEMQ ? "ActiveMQ.DLQ" : "dead-letters");
        assertEquals("poison", text(next(connectWithToken("OPENWIRE_ADMIN_PASSWORD").consume(deadLetters, selector))));
    }

    @Test
    public void aNonPersistentPoisonMessageIsADeadLetterOnlyOnMooring() throws JMSException {
        Queue source = new ActiveMQQueue(unique("poison"));
        Client sender = connect();
        Client client = connect(SESSION_TRANSACTED, "jms.redeliveryPolicy.maximumRedeliveries=0");
        MessageConsumer consumer = client.consume(source);
        for (String text : List.of("non-persistent", "persistent")) {
            sender.producer.setDeliveryMode(text.equals("persistent") ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
            sender.send(source, sender.text(text, "source", source.getQueueName()));
            expect(consumer, text);
            client.session.rollback();
        }

        MessageConsumer deadLetters = sender.consume(DECLARED_DEAD_LETTERS, "source = '" + source.getQueueName() + "'");
        assertEquals(ON_ACTIVEMQ ? "persistent" : "non-persistent", text(next(deadLetters)));
    }

    @Test
    public void aListenerThatAlwaysThrowsMakesADeadLetter() throws JMSException {
        Queue source = new ActiveMQQueue(unique("poison"));
        Client client = connect();
        client.send(source, client.text("poison", "source", source.getQueueName()));
        AtomicInteger calls = new AtomicInteger();
        client.consume(source).setMessageListener(message -> {
            calls.incrementAndGet();
            throw new IllegalStateException("this listener fails on purpose");
        });

        Message dead = next(connect().consume(DECLARED_DEAD_LETTERS, "source = '" + source.getQueueName() + "'"));
        assertEquals("poison", text(dead));
        assertEquals(DELIVERIES, calls.get());
    }

    @Test
    public void aFailoverClientCanReadTheDeadLetterThatItMade() throws JMSException {
        // Such a client drops a message whose id it remembers, so this shows that it takes a dead letter for a new one.
        Queue source = new ActiveMQQueue(unique("poison"));
        Client client = connectTo(failoverUrl(), SESSION_TRANSACTED);
        client.send(source, client.text("poison", "source", source.getQueueName()));
        client.session.commit();
        MessageConsumer consumer = client.consume(source);
        for (int count = 1; count <= DELIVERIES; count++) {
            next(consumer);
            client.session.rollback();
        }
        assertEquals("poison", text(next(client.consume(DECLARED_DEAD_LETTERS, "source = '" + source.getQueueName() + "'"))));
        client.session.commit();
    }

    @Test
    public void theClientsPolicyMayAllowMoreDeliveriesThanTheGateways() throws JMSException {
        // The default of queues.tries is 10.
        connect().send(queue, "stubborn");
        Client client = connect(SESSION_TRANSACTED, "jms.redeliveryPolicy.maximumRedeliveries=-1");
        MessageConsumer consumer = client.consume(queue);
        for (int count = 1; count <= 15; count++) {
            assertEquals(count, deliveryCount(next(consumer)));
            client.session.rollback();
        }
        expect(consumer, "stubborn!");
        client.session.commit();
        client.close();
        expectLeft(queue);
    }
}
