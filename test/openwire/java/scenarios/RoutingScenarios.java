package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.CLIENT_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Topic;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Test;

/** Which consumer gets a message: competing consumers, composite and virtual destinations, groups and exclusive consumers. */
public class RoutingScenarios extends Scenario {
    private final Queue other = new ActiveMQQueue(unique("other"));

    private Queue bothQueues() throws JMSException {
        return new ActiveMQQueue(queue.getQueueName() + "," + other.getQueueName());
    }

    private Queue withOption(String option) throws JMSException {
        return new ActiveMQQueue(queue.getQueueName() + "?" + option);
    }

    /** A message, and the number of the consumer that got it. */
    private record Delivery(int consumer, Message message) {
    }

    /** Starts two consumers of the queue, each on its own connection, and returns what they get. */
    private BlockingQueue<Delivery> startTwoConsumers() throws JMSException {
        BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
        for (int consumer : new int[] {1, 2}) {
            connect().consume(queue).setMessageListener(message -> deliveries.add(new Delivery(consumer, message)));
        }
        return deliveries;
    }

    @Test
    public void competingConsumersShareAQueue() throws Exception {
        BlockingQueue<Delivery> deliveries = startTwoConsumers();
        connect().send(queue, numbers(20));
        Set<String> texts = new HashSet<>();
        Set<Integer> consumers = new HashSet<>();
        for (int i = 0; i < 20; i++) {
            Delivery delivery = next(deliveries);
            texts.add(describe(delivery.message()));
            consumers.add(delivery.consumer());
        }
        assertEquals(Set.of(numbers(20)), texts);
        assertEquals(Set.of(1, 2), consumers);
    }

    @Test
    public void aCompositeSendReachesEachQueue() throws JMSException {
        connect().send(bothQueues(), "a");
        expectLeft(queue, "a");
        expectLeft(other, "a");
    }

    @Test
    public void aCompositeSendMixesQueuesAndTopics() throws JMSException {
        MessageConsumer subscriber = connect().consume(topic);
        connect().send(new ActiveMQQueue(queue.getQueueName() + ",topic://" + topic.getTopicName()), "a");
        expect(subscriber, "a");
        expectLeft(queue, "a");
    }

    @Test
    public void aCompositeSendTakesPartInATransaction() throws JMSException {
        Client client = connect(SESSION_TRANSACTED);
        client.send(bothQueues(), "discarded");
        client.session.rollback();
        client.send(bothQueues(), "kept");
        client.session.commit();
        expectLeft(queue, "kept");
        expectLeft(other, "kept");
    }

    @Test
    public void aCompositeConsumerReadsEachQueue() throws JMSException {
        Client client = connect(CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = client.consume(bothQueues());
        Client sender = connect();
        sender.send(queue, "a");
        assertEquals(queue, expect(consumer, "a").getJMSDestination());
        sender.send(other, "b");
        Message last = expect(consumer, "b");
        assertEquals(other, last.getJMSDestination());
        last.acknowledge();
        client.close();
        expectLeft(queue);
        expectLeft(other);
    }

    @Test
    public void aCompositeConsumerReadsEachTopic() throws JMSException {
        Topic second = new ActiveMQTopic(unique("second"));
        MessageConsumer subscriber = connect().consume(new ActiveMQTopic(topic.getTopicName() + "," + second.getTopicName()));
        Client sender = connect();
        sender.send(topic, "a");
        sender.send(second, "b");
        expectInAnyOrder(subscriber, "a", "b");
    }

    @Test
    public void aVirtualTopicFillsEachConsumersQueue() throws JMSException {
        Topic virtual = new ActiveMQTopic(unique("VirtualTopic"));
        Queue billing = new ActiveMQQueue("Consumer.billing." + virtual.getTopicName());
        Queue audit = new ActiveMQQueue("Consumer.audit." + virtual.getTopicName());
        Client absent = connect();
        absent.consume(audit);
        absent.close();
        Client client = connect();
        MessageConsumer consumer = client.consume(billing);
        MessageConsumer subscriber = client.consume(virtual);

        connect().send(virtual, "a", "b");
        expect(consumer, "a", "b");
        expect(subscriber, "a", "b");
        expectLeft(audit, "a", "b");
    }

    @Test
    public void aVirtualTopicsQueueCollectsFromItsFirstConsumerOn() throws JMSException {
        Topic virtual = new ActiveMQTopic(unique("VirtualTopic"));
        Client client = connect();
        client.send(virtual, "too early");
        MessageConsumer consumer = client.consume(new ActiveMQQueue("Consumer.billing." + virtual.getTopicName()));
        client.send(virtual, MARKER);
        expect(consumer, MARKER);
    }

    @Test
    public void aVirtualTopicsQueueGetsNonPersistentMessages() throws JMSException {
        Topic virtual = new ActiveMQTopic(unique("VirtualTopic"));
        Client client = connect();
        MessageConsumer consumer = client.consume(new ActiveMQQueue("Consumer.billing." + virtual.getTopicName()));
        client.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        client.send(virtual, "a");
        expect(consumer, "a");
    }

    @Test
    public void aFailoverClientGetsEachCopyOfAVirtualTopicsMessage() throws JMSException {
        Topic virtual = new ActiveMQTopic(unique("VirtualTopic"));
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        MessageConsumer billing = client.consume(new ActiveMQQueue("Consumer.billing." + virtual.getTopicName()));
        MessageConsumer audit = client.consume(new ActiveMQQueue("Consumer.audit." + virtual.getTopicName()));
        client.send(virtual, "a");
        expect(billing, "a");
        expect(audit, "a");
    }

    @Test
    public void aGroupStaysWithOneConsumerAndInOrder() throws Exception {
        BlockingQueue<Delivery> deliveries = startTwoConsumers();
        Client sender = connect();
        for (String number : numbers(5)) {
            for (String group : numbers(8)) {
                sender.send(queue, sender.text(number, "JMSXGroupID", group));
            }
        }

        Map<String, Integer> owners = new HashMap<>();
        Map<String, List<String>> texts = new HashMap<>();
        for (int i = 0; i < 5 * 8; i++) {
            Delivery delivery = next(deliveries);
            String group = delivery.message().getStringProperty("JMSXGroupID");
            owners.putIfAbsent(group, delivery.consumer());
            assertEquals("the consumer of group " + group, (int) owners.get(group), delivery.consumer());
            texts.computeIfAbsent(group, key -> new ArrayList<>()).add(text(delivery.message()));
        }
        for (String group : numbers(8)) {
            assertEquals(List.of(numbers(5)), texts.get(group));
        }
    }

    @Test
    public void onlyActiveMQMarksTheFirstMessageOfAGroup() throws JMSException {
        Client client = connect();
        MessageConsumer consumer = client.consume(queue);
        client.send(queue, client.text("a", "JMSXGroupID", "bus"));
        assertEquals(ON_ACTIVEMQ, expect(consumer, "a").getBooleanProperty("JMSXGroupFirstForConsumer"));
    }

    @Test
    public void aGroupMovesWhenItsConsumerCloses() throws JMSException {
        Client first = connect(CLIENT_ACKNOWLEDGE);
        MessageConsumer owner = first.consume(queue);
        Client sender = connect();
        sender.send(queue, sender.text("a", "JMSXGroupID", "bus"));
        expect(owner, "a");
        MessageConsumer successor = connect().consume(queue);
        sender.send(queue, sender.text("b", "JMSXGroupID", "bus"));
        expect(owner, "b");
        first.close();
        expect(successor, "a!", "b!");
    }

    @Test
    public void anExclusiveConsumerGetsEverythingUntilItCloses() throws JMSException {
        Client first = connect();
        MessageConsumer active = first.consume(withOption("consumer.exclusive=true"));
        MessageConsumer standby = connect().consume(withOption("consumer.exclusive=true"));
        Client sender = connect();
        sender.send(queue, numbers(6));
        expect(active, numbers(6));
        first.close();
        sender.send(queue, MARKER);
        expect(standby, MARKER);
    }

    @Test
    public void anExclusiveConsumerDisplacesOrdinaryOnes() throws JMSException {
        connect().consume(queue);
        MessageConsumer exclusive = connect().consume(withOption("consumer.exclusive=true"));
        connect().send(queue, numbers(6));
        expect(exclusive, numbers(6));
    }
}
