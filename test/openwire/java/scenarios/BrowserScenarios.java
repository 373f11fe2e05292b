package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;

import java.util.List;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.QueueBrowser;
import org.junit.Test;

/** A browser lists a queue, and consumes nothing. */
public class BrowserScenarios extends Scenario {
    @Test
    public void browsingLeavesTheMessagesAsTheyWere() throws JMSException {
        connect().send(queue, "a", "b", "c");
        Client client = connect();
        assertEquals(List.of("a", "b", "c"), client.browse(queue, null));
        assertEquals(List.of("a", "b", "c"), client.browse(queue, null));
        client.close();
        expectLeft(queue, "a", "b", "c");
    }

    @Test
    public void anEmptyQueueListsNothing() throws JMSException {
        assertEquals(List.of(), connect().browse(queue, null));
    }

    @Test
    public void aBrowserTakesASelector() throws JMSException {
        Client client = connect();
        for (int n = 0; n < 4; n++) {
            client.send(queue, client.text("" + n, "n", n));
        }
        assertEquals(List.of("2", "3"), client.browse(queue, "n > 1"));
    }

    @Test
    public void aBrowsedMessageHasItsHeaders() throws JMSException {
        Client client = connect();
        Message sent = client.text("a", "n", 1);
        client.send(queue, sent);

        Message browsed = (Message) connect().session.createBrowser(queue).getEnumeration().nextElement();
        assertEquals("a", describe(browsed));
        assertEquals(sent.getJMSMessageID(), browsed.getJMSMessageID());
        assertEquals(queue, browsed.getJMSDestination());
        assertEquals(1, browsed.getObjectProperty("n"));
    }

    @Test
    public void aBrowserGoesPastItsPrefetch() throws JMSException {
        connect().fill(queue, numbers(100));
        assertEquals(List.of(numbers(100)), connect(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=7").browse(queue, null));
    }

    @Test
    public void aBrowserListsADeepQueue() throws JMSException {
        connect().fill(queue, numbers(1500));
        List<String> listed = connect().browse(queue, null);
        if (ON_ACTIVEMQ) {
            // ActiveMQ promises only the first maxBrowsePageSize messages.
            assertEquals(List.of(numbers(400)), listed.subList(0, 400));
        } else {
            assertEquals(List.of(numbers(1500)), listed);
        }
    }

    @Test
    public void aBrowserWorksWithPrefetchZero() throws JMSException {
        connect().send(queue, "a", "b", "c");
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=0");
        assertEquals(List.of("a", "b", "c"), client.browse(queue, null));
        client.close();
        expectLeft(queue, "a", "b", "c");
    }

    @Test
    public void aBrowserInATransactionConsumesNothing() throws JMSException {
        connect().send(queue, "a", "b");
        Client client = connect(SESSION_TRANSACTED);
        assertEquals(List.of("a", "b"), client.browse(queue, null));
        client.session.commit();
        client.close();
        expectLeft(queue, "a", "b");
    }

    @Test
    public void aBrowserMayStopHalfWay() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=2");
        client.fill(queue, numbers(20));
        QueueBrowser browser = client.session.createBrowser(queue);
        assertEquals("0", text((Message) browser.getEnumeration().nextElement()));
        browser.close();
        expect(client.consume(queue), numbers(20));
    }

    @Test
    public void aBrowserSeesWhatAConsumerHasNotAcknowledged() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE, "jms.sendAcksAsync=false");
        client.send(queue, "a", "b");
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a").acknowledge();
        expect(consumer, "b");
        assertEquals(List.of("b"), connect().browse(queue, null));
    }

    @Test
    public void aFailoverClientCanConsumeWhatItHasBrowsed() throws JMSException {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        client.send(queue, "a", "b");
        assertEquals(List.of("a", "b"), client.browse(queue, null));
        expect(client.consume(queue), "a", "b");
    }
}
