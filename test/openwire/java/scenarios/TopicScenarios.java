package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static org.junit.Assert.assertEquals;

import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Topic;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/** Subscribers that are not durable: copies, no-local and wildcards. */
public class TopicScenarios extends Scenario {
    private Topic below(String levels) throws JMSException {
        return new ActiveMQTopic(topic.getTopicName() + "." + levels);
    }

    @Test
    public void everySubscriberGetsACopy() throws JMSException {
        Client client = connect();
        List<MessageConsumer> subscribers = List.of(client.consume(topic), client.consume(topic), connect().consume(topic));
        client.send(topic, "a", "b");
        for (MessageConsumer subscriber : subscribers) {
            expect(subscriber, "a", "b");
        }
    }

    @Test
    public void aSubscriberGetsNothingFromBeforeItsTime() throws JMSException {
        Client client = connect();
        client.send(topic, "too early");
        MessageConsumer subscriber = client.consume(topic);
        client.send(topic, MARKER);
        expect(subscriber, MARKER);
    }

    @Test
    public void nonPersistentMessagesKeepTheirOrder() throws JMSException {
        MessageConsumer subscriber = connect().consume(topic);
        Client sender = connect();
        sender.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        sender.send(topic, numbers(2000));
        expect(subscriber, numbers(2000));
    }

    @Test
    public void aQueueAndATopicOfOneNameAreApart() throws JMSException {
        Queue namesake = new ActiveMQQueue(topic.getTopicName());
        Client client = connect();
        MessageConsumer subscriber = client.consume(topic);
        client.send(namesake, "for the queue");
        client.send(topic, "for the topic");
        expect(subscriber, "for the topic");
        expectLeft(namesake, "for the queue");
    }

    @Test
    public void noLocalLeavesOutOnlyTheSameConnection() throws JMSException {
        Client client = connect();
        MessageConsumer choosy = client.session.createConsumer(topic, null, true);
        MessageConsumer ordinary = client.consume(topic);
        Client sibling = new Client(client.connection, AUTO_ACKNOWLEDGE);
        Client other = connect();
        for (int deliveryMode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            sibling.producer.setDeliveryMode(deliveryMode);
            sibling.send(topic, "local");
            expect(ordinary, "local");
            other.send(topic, "remote");
            expect(ordinary, "remote");
            expect(choosy, "remote");
        }
    }

    @Test
    public void aStarStandsForOneLevel() throws JMSException {
        MessageConsumer subscriber = connect().consume(below("*.gps"));
        Client sender = connect();
        for (String levels : List.of("gps", "bus.7.gps", "bus.alarm", "bus.gps.raw", "bus.gps")) {
            sender.send(below(levels), levels);
        }
        assertEquals(below("bus.gps"), expect(subscriber, "bus.gps").getJMSDestination());
    }

    @Test
    public void anArrowStandsForAnyLevelsAtTheEnd() throws JMSException {
        MessageConsumer subscriber = connect().consume(below("bus.>"));
        Client sender = connect();
        for (String levels : List.of("tram.7", "busy", "bus", "bus.7", "bus.7.gps")) {
            sender.send(below(levels), levels);
        }
        expectInAnyOrder(subscriber, "bus", "bus.7", "bus.7.gps");
    }

    @Test
    public void aFailoverClientGetsACopyForEachSubscriber() throws JMSException {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        MessageConsumer first = client.consume(topic);
        MessageConsumer second = client.consume(topic);
        client.send(topic, "a", "b");
        expect(first, "a", "b");
        expect(second, "a", "b");
    }

    @Test
    public void aRetroactiveSubscriberStartsWithTheRetainedValue() throws JMSException {
        Client client = connect();
        client.send(topic, client.text("replaced", "ActiveMQ.Retain", true));
        client.send(topic, client.text("retained", "ActiveMQ.Retain", true));
        MessageConsumer subscriber = connect().consume(new ActiveMQTopic(topic.getTopicName() + "?consumer.retroactive=true"));
        assertEquals(true, expect(subscriber, "retained").getObjectProperty("ActiveMQ.Retained"));
        client.send(topic, MARKER);
        expect(subscriber, MARKER);
    }
}
