package scenarios;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import javax.jms.ConnectionFactory;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.Queue;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.After;
import org.junit.Test;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;
import org.springframework.jms.listener.adapter.MessageListenerAdapter;

/** Spring's template, connection cache and listener container, which open and close JMS objects in their own ways. */
public class SpringScenarios extends Scenario {
    private final List<DefaultMessageListenerContainer> containers = new ArrayList<>();
    private final List<CachingConnectionFactory> caches = new ArrayList<>();

    @After
    public void stopSpring() {
        containers.forEach(DefaultMessageListenerContainer::shutdown);
        caches.forEach(CachingConnectionFactory::destroy);
    }

    private ConnectionFactory plainFactory() {
        return factory(nextUrl(), PASSWORD);
    }

    private ConnectionFactory cachingFactory() {
        CachingConnectionFactory cache = new CachingConnectionFactory(plainFactory());
        caches.add(cache);
        return cache;
    }

    private static JmsTemplate template(ConnectionFactory factory) {
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(PATIENCE_MILLIS);
        return template;
    }

    /** Starts a container that calls the listener in a transaction. */
    private DefaultMessageListenerContainer listen(Destination destination, int consumers, Object listener) {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(plainFactory());
        container.setDestination(destination);
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(consumers);
        container.setMessageListener(listener);
        // A shutdown waits this long for each consumer.
        container.setReceiveTimeout(50);
        // Without a handler, Spring logs the failures that the scenarios cause on purpose.
        container.setErrorHandler(failure -> { });
        container.afterPropertiesSet();
        container.start();
        containers.add(container);
        return container;
    }

    /** A plain object, whose result Spring sends to each request's JMSReplyTo. */
    public static final class Shouter {
        public String handleMessage(String text) {
            return text.toUpperCase();
        }
    }

    @Test
    public void aTemplateOpensAConnectionForEachCall() {
        JmsTemplate sender = template(plainFactory());
        JmsTemplate receiver = template(plainFactory());
        Map<String, Object> map = Map.of("customer", "acme", "seconds", 95L);
        sender.convertAndSend(queue, "text");
        sender.convertAndSend(queue, new byte[] {1, 2});
        sender.convertAndSend(queue, map);
        assertEquals("text", receiver.receiveAndConvert(queue));
        assertArrayEquals(new byte[] {1, 2}, (byte[]) receiver.receiveAndConvert(queue));
        assertEquals(map, receiver.receiveAndConvert(queue));
    }

    @Test
    public void aTemplateThatReceivesOneAtATimeSeesNoRedelivery() throws JMSException {
        // Each call prefetches the whole queue, takes one message and returns the rest.
        connect().fill(queue, numbers(15));
        JmsTemplate template = template(plainFactory());
        for (String number : numbers(15)) {
            assertEquals(number, describe(template.receive(queue)));
        }
        expectLeft(queue);
    }

    @Test
    public void aTemplateWorksThroughACachingFactory() {
        JmsTemplate template = template(cachingFactory());
        for (String number : numbers(20)) {
            template.convertAndSend(queue, number);
        }
        for (String number : numbers(20)) {
            assertEquals(number, template.receiveAndConvert(queue));
        }
    }

    @Test
    public void sendAndReceiveGetsAContainersReply() throws JMSException {
        listen(queue, 2, new MessageListenerAdapter(new Shouter()));
        for (JmsTemplate template : List.of(template(plainFactory()), template(cachingFactory()))) {
            for (String word : List.of("one", "two", "three")) {
                Message reply = template.sendAndReceive(queue, session -> session.createTextMessage(word));
                assertNotNull("no reply came", reply);
                assertEquals(word.toUpperCase(), text(reply));
            }
        }
    }

    @Test
    public void aContainerRollsBackTheReplyOfAListenerThatFails() throws JMSException {
        Queue replies = new ActiveMQQueue(unique("replies"));
        SessionAwareMessageListener<Message> failsAtFirst = (request, session) -> {
            session.createProducer(replies).send(session.createTextMessage("answer to " + describe(request)));
            if (!request.getJMSRedelivered()) {
                throw new IllegalStateException("this listener fails on purpose");
            }
        };
        DefaultMessageListenerContainer container = listen(queue, 1, failsAtFirst);
        Client client = connect();
        client.send(queue, "a", "b");
        expect(client.consume(replies), "answer to a!", "answer to b!");
        client.close();
        container.shutdown();
        expectLeft(queue);
        expectLeft(replies);
    }

    @Test
    public void concurrentConsumersHandleEachMessageOnce() throws JMSException {
        Queue replies = new ActiveMQQueue(unique("replies"));
        MessageListenerAdapter adapter = new MessageListenerAdapter(new Shouter());
        adapter.setDefaultResponseDestination(replies);
        DefaultMessageListenerContainer container = listen(queue, 4, adapter);
        Client client = connect();
        client.fill(queue, numbers(100));
        expectInAnyOrder(client.consume(replies), numbers(100));
        client.close();
        container.shutdown();
        expectLeft(queue);
        expectLeft(replies);
    }
}
