package scenarios;

import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;

import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;

/** The sends and receipts of a transacted session take effect together, or not at all. */
public class TransactionScenarios extends Scenario {
    private final Queue output = new ActiveMQQueue(unique("output"));

    @Test
    public void sendsAppearAtTheCommit() throws JMSException {
        Client other = connect();
        MessageConsumer consumer = other.consume(queue);
        Client client = connect(SESSION_TRANSACTED);
        client.send(queue, "a", "b");
        client.roundTrip();
        other.send(queue, MARKER);
        expect(consumer, MARKER);
        client.session.commit();
        expect(consumer, "a", "b");
    }

    @Test
    public void aRollbackDiscardsSends() throws JMSException {
        Client client = connect(SESSION_TRANSACTED);
        client.send(queue, "discarded");
        client.session.rollback();
        client.send(queue, "kept");
        client.session.commit();
        expectLeft(queue, "kept");
    }

    @Test
    public void topicMessagesWaitForTheCommitToo() throws JMSException {
        MessageConsumer consumer = connect().consume(topic);
        Client client = connect(SESSION_TRANSACTED);
        for (int deliveryMode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            client.producer.setDeliveryMode(deliveryMode);
            client.send(topic, "discarded");
            client.session.rollback();
            client.send(topic, "kept");
            client.session.commit();
            assertEquals(deliveryMode, expect(consumer, "kept").getJMSDeliveryMode());
        }
    }

    @Test
    public void aCommitConsumesAndSendsTogether() throws JMSException {
        connect().send(queue, "a", "b");
        Client client = connect(SESSION_TRANSACTED);
        expect(client.consume(queue), "a");
        client.send(output, "result");
        client.session.commit();
        client.close();
        expectLeft(queue, "b");
        expectLeft(output, "result");
    }

    @Test
    public void aRollbackDeliversAgainOnce() throws JMSException {
        connect().send(queue, "a", "b", "c");
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a", "b");
        client.session.rollback();
        expect(consumer, "a!", "b!", "c");
        client.session.commit();
        connect().send(queue, MARKER);
        expect(consumer, MARKER);
        client.session.commit();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void partOfWhatWasRolledBackCanBeCommitted() throws JMSException {
        connect().send(queue, "a", "b");
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a", "b");
        client.session.rollback();
        expect(consumer, "a!");
        client.session.commit();
        client.close();
        // ActiveMQ marks only the messages up to the one that the consumer saw last, although it saw "b" before that.
        expectLeft(queue, ON_ACTIVEMQ ? "b" : "b!");
    }

    @Test
    public void closingRollsBack() throws JMSException {
        connect().send(queue, "a");
        Client client = connect(SESSION_TRANSACTED);
        expect(client.consume(queue), "a");
        client.send(output, "result");
        client.close();
        expectLeft(queue, "a!");
        expectLeft(output);
    }

    @Test
    public void aLostConnectionRollsBack() throws Exception {
        connect().send(queue, "a");
        Client client = connect(SESSION_TRANSACTED);
        expect(client.consume(queue), "a");
        client.send(output, "result");
        client.roundTrip();
        client.cut();
        expect(connect().consume(queue), "a!");
        expectLeft(output);
    }

    @Test
    public void aConsumerMayCloseBeforeTheCommit() throws JMSException {
        connect().send(queue, "a", "b");
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a");
        consumer.close();
        client.session.commit();
        client.close();
        expectLeft(queue, "b");
    }

    @Test
    public void aConsumerMayCloseBeforeTheRollback() throws JMSException {
        connect().send(queue, "a");
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a");
        consumer.close();
        client.session.rollback();
        expect(client.consume(queue), "a!");
    }

    @Test
    public void sessionsOfOneConnectionHaveTheirOwnTransactions() throws JMSException {
        Client client = connect(SESSION_TRANSACTED);
        Client sibling = new Client(client.connection, SESSION_TRANSACTED);
        client.send(queue, "discarded");
        sibling.send(queue, "kept");
        sibling.session.commit();
        client.session.rollback();
        expectLeft(queue, "kept");
    }

    @Test
    public void aTransactionMayReceiveMoreThanThePrefetch() throws JMSException {
        connect().fill(queue, numbers(50));
        Client client = connect(SESSION_TRANSACTED, "jms.prefetchPolicy.all=2");
        expect(client.consume(queue), numbers(50));
        client.session.commit();
        client.close();
        expectLeft(queue);
    }

    @Test
    public void oneTransactionFollowsAnother() throws JMSException {
        connect().fill(queue, numbers(30));
        Client client = connect(SESSION_TRANSACTED, "jms.prefetchPolicy.all=1");
        MessageConsumer consumer = client.consume(queue);
        for (String number : numbers(30)) {
            expect(consumer, number);
            client.send(output, number);
            client.session.commit();
        }
        client.close();
        expectLeft(queue);
        expectLeft(output, numbers(30));
    }

    @Test
    public void aTransactionSpansManyQueues() throws JMSException {
        // In a cluster these lie in several partitions.
        Client client = connect(SESSION_TRANSACTED);
        for (String number : numbers(8)) {
            client.send(new ActiveMQQueue(queue.getQueueName() + "." + number), number);
        }
        client.session.commit();
        Client reader = connect();
        for (String number : numbers(8)) {
            expect(reader.consume(new ActiveMQQueue(queue.getQueueName() + "." + number)), number);
        }
    }

    @Test
    public void aTransactionMayHoldOnlyATopicMessage() throws JMSException {
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(topic);
        connect().send(topic, "a", MARKER);
        expect(consumer, "a");
        client.session.rollback();
        expect(consumer, "a!");
        client.session.commit();
        expect(consumer, MARKER);
    }

    @Test
    public void sendsInATransactionCanWaitForAnAnswer() throws JMSException {
        Client client = connect(SESSION_TRANSACTED, "jms.alwaysSyncSend=true");
        client.send(queue, "a", "b");
        client.session.commit();
        expectLeft(queue, "a", "b");
    }
}
