package scenarios;

import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assume.assumeFalse;

import javax.jms.DeliveryMode;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ScheduledMessage;
import org.junit.Test;

/** The client drops or reorders a message that it has prefetched. The messages around that one are consumed once all the same. */
public class OutOfOrderScenarios extends Scenario {
    private static final int DELIVERIES_BEFORE_POISON = 7;

    private static Message grouped(Client client, String text) throws Exception {
        return client.text(text, "JMSXGroupID", "the group");
    }

    private static void awaitPrefetched(MessageConsumer consumer, int count) throws Exception {
        eventually("the client has " + count + " messages", () -> ((ActiveMQMessageConsumer) consumer).getMessageSize() == count);
    }

    @Test
    public void aGroupGoesOnAfterItsDeadLetter() throws Exception {
        Client sender = connect();
        Client worker = connectTo(failoverUrl(), SESSION_TRANSACTED);
        MessageConsumer consumer = worker.consume(queue);
        for (String text : new String[] {"poison", "a", "b"}) {
            sender.send(queue, grouped(sender, text));
        }
        awaitPrefetched(consumer, 3);
        for (int i = 0; i < DELIVERIES_BEFORE_POISON; i++) {
            assertEquals("poison", text(next(consumer)));
            worker.session.rollback();
        }
        for (String text : new String[] {"a", "b"}) {
            expect(consumer, text);
            worker.session.commit();
        }
        worker.close();
        expectLeft(queue);
    }

    @Test
    public void aGroupGoesOnAfterAMessageHasExpiredInThePrefetch() throws Exception {
        Client client = connect();
        MessageConsumer consumer = client.consume(queue);
        Message brief = grouped(client, "brief");
        client.producer.send(queue, brief, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 500);
        client.send(queue, grouped(client, "a"));
        eventually("it has expired", () -> System.currentTimeMillis() > brief.getJMSExpiration());
        expect(consumer, "a");
        client.send(queue, grouped(client, MARKER));
        expect(consumer, MARKER);
    }

    @Test
    public void anAcknowledgementLeavesWhatAnUrgentMessageHasOvertaken() throws Exception {
        assumeFalse("ActiveMQ refuses the acknowledgement, and keeps all three", ON_ACTIVEMQ);
        Client client = connect(CLIENT_ACKNOWLEDGE, "jms.messagePrioritySupported=true");
        MessageConsumer consumer = client.consume(queue);
        client.send(queue, "a", "overtaken");
        awaitPrefetched(consumer, 2);
        client.producer.send(queue, client.text("urgent"), DeliveryMode.PERSISTENT, 9, 0);
        awaitPrefetched(consumer, 3);
        expect(consumer, "urgent", "a").acknowledge();
        client.close();
        expectLeft(queue, "overtaken");
    }

    @Test
    public void aDelayedMessageLivesFromWhenItIsDue() throws Exception {
        Client client = connect();
        Message delayed = client.text("delayed", ScheduledMessage.AMQ_SCHEDULED_DELAY, 4000L);
        client.producer.send(queue, delayed, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 4000);
        expect(client.consume(queue), "delayed");
    }
}
