package scenarios;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;

import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.Before;
import org.junit.Test;

/** Headers and properties arrive as the sender's client set them. */
public class HeaderScenarios extends Scenario {
    private static final String AWKWARD_TEXT = BodyScenarios.AWKWARD_TEXT;

    private Client sender;

    @Before
    public void connectSender() throws JMSException {
        sender = connect();
    }

    private Message pass(Message message) throws JMSException {
        sender.send(queue, message);
        return next(connect().consume(queue));
    }

    /** Returns all of a message's properties except JMSXUserID, which Mooring always adds and ActiveMQ does not. */
    private static Map<String, Object> sendersProperties(Message message) throws JMSException {
        Map<String, Object> properties = new HashMap<>();
        Enumeration<?> names = message.getPropertyNames();
        for (Object name : Collections.list(names)) {
            properties.put((String) name, message.getObjectProperty((String) name));
        }
        assertEquals(!ON_ACTIVEMQ, properties.remove("JMSXUserID") != null);
        return properties;
    }

    private void expectHeadersIntact(Destination destination, int deliveryMode) throws JMSException {
        MessageConsumer consumer = connect().consume(destination);
        Message sent = sender.text("headers");
        sent.setJMSCorrelationID(AWKWARD_TEXT);
        sent.setJMSType(AWKWARD_TEXT);
        sent.setJMSReplyTo(new ActiveMQTopic("replies"));
        sender.producer.send(destination, sent, deliveryMode, 7, TimeUnit.HOURS.toMillis(1));

        Message received = expect(consumer, "headers");
        assertEquals(sent.getJMSMessageID(), received.getJMSMessageID());
        assertEquals(sent.getJMSTimestamp(), received.getJMSTimestamp());
        assertEquals(sent.getJMSExpiration(), received.getJMSExpiration());
        assertEquals(destination, received.getJMSDestination());
        assertEquals(deliveryMode, received.getJMSDeliveryMode());
        assertEquals(7, received.getJMSPriority());
        assertEquals(AWKWARD_TEXT, received.getJMSCorrelationID());
        assertEquals(AWKWARD_TEXT, received.getJMSType());
        assertEquals(new ActiveMQTopic("replies"), received.getJMSReplyTo());
        assertEquals(1, received.getIntProperty("JMSXDeliveryCount"));
    }

    @Test
    public void aPersistentQueueMessageKeepsItsHeaders() throws JMSException {
        expectHeadersIntact(queue, DeliveryMode.PERSISTENT);
    }

    @Test
    public void aNonPersistentQueueMessageKeepsItsHeaders() throws JMSException {
        expectHeadersIntact(queue, DeliveryMode.NON_PERSISTENT);
    }

    @Test
    public void aPersistentTopicMessageKeepsItsHeaders() throws JMSException {
        expectHeadersIntact(topic, DeliveryMode.PERSISTENT);
    }

    @Test
    public void aNonPersistentTopicMessageKeepsItsHeaders() throws JMSException {
        expectHeadersIntact(topic, DeliveryMode.NON_PERSISTENT);
    }

    @Test
    public void headersThatWereNotSetHaveTheirDefaults() throws JMSException {
        Message received = pass(sender.text("bare"));
        assertNull(received.getJMSCorrelationID());
        assertNull(received.getJMSType());
        assertNull(received.getJMSReplyTo());
        assertNull(received.getStringProperty("JMSXGroupID"));
        assertEquals(0, received.getJMSExpiration());
        assertEquals(Message.DEFAULT_PRIORITY, received.getJMSPriority());
        assertEquals(DeliveryMode.PERSISTENT, received.getJMSDeliveryMode());
        assertEquals(Map.of(), sendersProperties(received));
    }

    @Test
    public void disablingTimestampsIsOnlyAHint() throws JMSException {
        sender.producer.setDisableMessageTimestamp(true);
        long timestamp = pass(sender.text("timeless")).getJMSTimestamp();
        if (ON_ACTIVEMQ) {
            assertEquals(0, timestamp);
        } else {
            // JMS lets a provider ignore the hint. Mooring gives the time at which it stored the message.
            assertNotEquals(0, timestamp);
        }
    }

    @Test
    public void priorityZeroIsNotTakenForTheDefault() throws JMSException {
        sender.producer.setPriority(0);
        assertEquals(0, pass(sender.text("lowest")).getJMSPriority());
    }

    @Test
    public void propertiesKeepTheirTypes() throws JMSException {
        Map<String, Object> properties = new HashMap<>();
        properties.put("aBoolean", true);
        properties.put("aByte", (byte) -1);
        properties.put("aShort", (short) -1);
        properties.put("anInt", -1);
        properties.put("aLong", -1L);
        properties.put("aFloat", 0.1f);
        properties.put("aDouble", 0.1);
        properties.put("aString", "1");
        properties.put("empty", "");
        properties.put("nothing", null);
        properties.put("速度", AWKWARD_TEXT);
        properties.put("longString", "é".repeat(10_000));
        Message message = sender.text("properties");
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            message.setObjectProperty(property.getKey(), property.getValue());
        }

        properties.replaceAll((name, value) -> BodyScenarios.asRead(value));
        assertEquals(properties, sendersProperties(pass(message)));
    }

    @Test
    public void aPropertyHoldsMapsAndLists() throws JMSException {
        Map<String, Object> nested = Map.of("list", List.of(1, (short) 2, Map.of("deep", 3L)));
        assertEquals(nested, pass(sender.text("nested", "nested", nested)).getObjectProperty("nested"));
    }

    @Test
    public void aGroupAndItsSequenceArrive() throws JMSException {
        Message message = sender.text("grouped", "JMSXGroupID", AWKWARD_TEXT);
        message.setIntProperty("JMSXGroupSeq", 3);

        Message received = pass(message);
        assertEquals(AWKWARD_TEXT, received.getStringProperty("JMSXGroupID"));
        assertEquals(3, received.getIntProperty("JMSXGroupSeq"));
    }

    @Test
    public void theUserIdIsTheNameInTheSendersToken() throws JMSException {
        ActiveMQMessage message = (ActiveMQMessage) sender.text("signed");
        message.setUserID("somebody else");

        String userId = pass(message).getStringProperty("JMSXUserID");
        if (ON_ACTIVEMQ) {
            // ActiveMQ passes on whatever the sender claims, unless populateJMSXUserID is set.
            assertEquals("somebody else", userId);
        } else {
            // Each connection of a shared token is an instance, whose name is the token's followed by "/~ID".
            assertTrue(userId, userId.matches("java(/~.+)?"));
        }
    }

    @Test
    public void aReceivedMessageCanBeSentOn() throws JMSException {
        Queue onward = new ActiveMQQueue(unique("onward"));
        Message received = pass(sender.text("relayed", "hops", 1));
        String firstId = received.getJMSMessageID();
        sender.send(onward, received);

        Message relayed = expect(connect().consume(onward), "relayed");
        assertEquals(1, relayed.getObjectProperty("hops"));
        assertEquals(onward, relayed.getJMSDestination());
        assertEquals(received.getJMSMessageID(), relayed.getJMSMessageID());
        assertNotEquals(firstId, relayed.getJMSMessageID());
    }

    @Test
    public void aMessageThatIsSentOnUnreadKeepsItsText() throws JMSException {
        // The client sends back the bytes that it got, so the broker must accept the encoding that it wrote itself.
        MapMessage message = sender.session.createMapMessage();
        message.setString("entry", AWKWARD_TEXT);
        message.setStringProperty("property", AWKWARD_TEXT);
        Queue onward = new ActiveMQQueue(unique("onward"));
        sender.send(onward, pass(message));

        MapMessage relayed = (MapMessage) next(connect().consume(onward));
        assertEquals(BodyScenarios.asRead(AWKWARD_TEXT), relayed.getString("entry"));
        assertEquals(BodyScenarios.asRead(AWKWARD_TEXT), relayed.getStringProperty("property"));
    }
}
