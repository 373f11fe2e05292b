package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.DUPS_OK_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Topic;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/** A durable subscription belongs to a client id and a name, and collects messages while its subscriber is away. */
public class DurableScenarios extends Scenario {
    private static final String NAME = "subscription";

    private final String clientId = unique("client");

    private Client connectWithId(int mode) throws JMSException {
        return connect(mode, "jms.clientID=" + clientId);
    }

    private Client connectWithId() throws JMSException {
        return connectWithId(AUTO_ACKNOWLEDGE);
    }

    private MessageConsumer subscribe(Client client) throws JMSException {
        return client.session.createDurableSubscriber(topic, NAME);
    }

    /** Makes the subscription, and leaves it without a subscriber. */
    private void subscribeAndLeave(Topic to, String selector) throws JMSException {
        Client client = connectWithId();
        client.session.createDurableSubscriber(to, NAME, selector, false);
        client.close();
    }

    @Test
    public void messagesWaitWhileTheSubscriberIsOffline() throws JMSException {
        subscribeAndLeave(topic, null);
        Client sender = connect();
        sender.send(topic, "a", "b");
        MessageConsumer subscriber = subscribe(connectWithId());
        sender.send(topic, "c");
        assertEquals(topic, expect(subscriber, "a").getJMSDestination());
        expect(subscriber, "b", "c");
    }

    @Test
    public void aBacklogGoesPastThePrefetch() throws JMSException {
        subscribeAndLeave(topic, null);
        connect().fill(topic, numbers(350));
        expect(subscribe(connectWithId(DUPS_OK_ACKNOWLEDGE)), numbers(350));
    }

    @Test
    public void aConnectedSubscriberGetsNonPersistentMessages() throws JMSException {
        MessageConsumer subscriber = subscribe(connectWithId());
        Client sender = connect();
        sender.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        sender.send(topic, "a", "b");
        assertEquals(DeliveryMode.NON_PERSISTENT, expect(subscriber, "a", "b").getJMSDeliveryMode());
    }

    @Test
    public void whatWasNotAcknowledgedComesAgain() throws JMSException {
        Client client = connectWithId(CLIENT_ACKNOWLEDGE);
        MessageConsumer subscriber = subscribe(client);
        connect().send(topic, "a", "b");
        expect(subscriber, "a").acknowledge();
        expect(subscriber, "b");
        client.close();
        expect(subscribe(connectWithId()), "b!");
    }

    @Test
    public void aCommitConsumesFromASubscription() throws JMSException {
        Client client = connectWithId(SESSION_TRANSACTED);
        MessageConsumer subscriber = subscribe(client);
        Client sender = connect();
        sender.send(topic, "a");
        expect(subscriber, "a");
        client.session.commit();
        client.close();
        sender.send(topic, MARKER);
        expect(subscribe(connectWithId()), MARKER);
    }

    @Test
    public void theSelectorAppliesWhileOffline() throws JMSException {
        subscribeAndLeave(topic, "n > 1");
        Client sender = connect();
        sender.send(topic, sender.text("low", "n", 1));
        sender.send(topic, sender.text("high", "n", 2));
        expect(connectWithId().session.createDurableSubscriber(topic, NAME, "n > 1", false), "high");
    }

    @Test
    public void aWildcardCollectsFromEveryMatchingTopic() throws JMSException {
        Topic pattern = new ActiveMQTopic(topic.getTopicName() + ".*");
        Topic bus = new ActiveMQTopic(topic.getTopicName() + ".bus");
        subscribeAndLeave(pattern, null);
        Client sender = connect();
        sender.send(bus, "bus");
        sender.send(new ActiveMQTopic(topic.getTopicName() + ".tram"), "tram");
        expectInAnyOrder(connectWithId().session.createDurableSubscriber(pattern, NAME), "bus", "tram");
    }

    @Test
    public void anotherSelectorStartsAfresh() throws JMSException {
        subscribeAndLeave(topic, "n > 0");
        Client sender = connect();
        sender.send(topic, sender.text("old", "n", 2));
        MessageConsumer subscriber = connectWithId().session.createDurableSubscriber(topic, NAME, "n > 1", false);
        sender.send(topic, sender.text(MARKER, "n", 2));
        expect(subscriber, MARKER);
    }

    @Test
    public void anotherTopicStartsAfresh() throws JMSException {
        Topic former = new ActiveMQTopic(unique("former"));
        subscribeAndLeave(former, null);
        Client sender = connect();
        sender.send(former, "old");
        MessageConsumer subscriber = subscribe(connectWithId());
        sender.send(former, "no longer wanted");
        sender.send(topic, MARKER);
        expect(subscriber, MARKER);
    }

    @Test
    public void anotherNoLocalStartsAfresh() throws JMSException {
        subscribeAndLeave(topic, null);
        Client sender = connect();
        sender.send(topic, "old");
        MessageConsumer subscriber = connectWithId().session.createDurableSubscriber(topic, NAME, null, true);
        sender.send(topic, MARKER);
        expect(subscriber, MARKER);
    }

    @Test
    public void eachClientIdAndNameHasItsOwnSubscription() throws JMSException {
        Client client = connectWithId();
        Client other = connect(AUTO_ACKNOWLEDGE, "jms.clientID=" + unique("other"));
        List<MessageConsumer> subscribers = List.of(
                subscribe(client), subscribe(other), client.session.createDurableSubscriber(topic, "another name: *@é"));
        client.send(topic, "a", "b");
        for (MessageConsumer subscriber : subscribers) {
            expect(subscriber, "a", "b");
        }
    }

    @Test
    public void unsubscribingDiscardsTheMessages() throws JMSException {
        Client client = connectWithId();
        subscribe(client).close();
        client.send(topic, "discarded");
        client.session.unsubscribe(NAME);
        client.send(topic, "missed");
        MessageConsumer subscriber = subscribe(client);
        client.send(topic, MARKER);
        expect(subscriber, MARKER);
    }

    @Test
    public void anUnknownNameCannotBeUnsubscribed() throws JMSException {
        Client client = connectWithId();
        assertThrows(InvalidDestinationException.class, () -> client.session.unsubscribe("unknown"));
    }

    @Test
    public void aSubscriptionInUseCannotBeUnsubscribed() throws JMSException {
        Client client = connectWithId();
        MessageConsumer subscriber = subscribe(client);
        assertThrows(JMSException.class, () -> client.session.unsubscribe(NAME));
        client.send(topic, "still subscribed");
        expect(subscriber, "still subscribed");
    }

    @Test
    public void aSubscriptionHasOneSubscriberAtATime() throws JMSException {
        Client client = connectWithId();
        MessageConsumer subscriber = subscribe(client);
        assertThrows(JMSException.class, () -> subscribe(client));
        client.send(topic, "a", "b");
        expect(subscriber, "a", "b");
    }

    @Test
    public void noLocalLeavesOutOnlyTheSameConnection() throws JMSException {
        // Both connections show the same token, so the broker must tell them apart by more than its name.
        Client client = connectWithId();
        MessageConsumer subscriber = client.session.createDurableSubscriber(topic, NAME, null, true);
        client.send(topic, "local");
        connect().send(topic, "remote");
        expect(subscriber, "remote");
    }

    @Test
    public void noLocalCollectsFromOthersWhileOffline() throws JMSException {
        Client client = connectWithId();
        client.session.createDurableSubscriber(topic, NAME, null, true);
        client.close();
        connect().send(topic, "remote");
        expect(connectWithId().session.createDurableSubscriber(topic, NAME, null, true), "remote");
    }

    @Test
    public void nonPersistentMessagesWaitWhileTheSubscriberIsOffline() throws JMSException {
        subscribeAndLeave(topic, null);
        Client sender = connect();
        sender.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        sender.send(topic, "a");
        sender.close();
        connect().send(topic, MARKER);
        expectInAnyOrder(subscribe(connectWithId()), "a", MARKER);
    }
}
