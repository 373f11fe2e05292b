package scenarios;

import static org.junit.Assert.assertEquals;

import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import org.junit.Test;

/** The broker applies selectors to properties of every type, and to the headers that the Java client set. */
public class SelectorScenarios extends Scenario {
    /** Returns whether the selector admits a sample message. A second message, which it always admits, marks the end. */
    private boolean admits(Client client, String selector) throws JMSException {
        MessageConsumer consumer = client.consume(topic, "(" + selector + ") OR marker");
        Message sample = client.text("sample");
        sample.setBooleanProperty("valid", true);
        sample.setByteProperty("gear", (byte) 3);
        sample.setShortProperty("seats", (short) 40);
        sample.setIntProperty("speed", 90);
        sample.setLongProperty("metres", 5_000_000_000L);
        sample.setFloatProperty("fuel", 0.5f);
        sample.setDoubleProperty("latitude", 51.25);
        sample.setStringProperty("plate", "AB_12 é");
        sample.setStringProperty("icon", "🚚");
        sample.setStringProperty("digits", "12");
        sample.setJMSType("position");
        sample.setJMSCorrelationID("trip 1");
        client.producer.send(topic, sample, DeliveryMode.PERSISTENT, 6, 0);
        client.send(topic, client.text(MARKER, "marker", true));

        boolean admitted = text(next(consumer)).equals("sample");
        if (admitted) {
            expect(consumer, MARKER);
        }
        consumer.close();
        return admitted;
    }

    private void expectAdmitted(boolean wanted, String... selectors) throws JMSException {
        Client client = connect();
        for (String selector : selectors) {
            assertEquals(selector, wanted, admits(client, selector));
        }
    }

    @Test
    public void propertiesOfEveryTypeMatch() throws JMSException {
        expectAdmitted(true, "valid", "gear = 3", "seats BETWEEN 30 AND 50", "speed * 2 > 179.5", "metres > 4000000000",
                "fuel = 0.5", "latitude < 52", "plate = 'AB_12 é'", "plate LIKE 'AB!_%' ESCAPE '!'", "digits IN ('11', '12')",
                "missing IS NULL");
    }

    @Test
    public void anEmojiMatches() throws JMSException {
        // ActiveMQ spoils the property as it reads it, in the way that BodyScenarios.asRead describes.
        expectAdmitted(!ON_ACTIVEMQ, "icon = '🚚'");
    }

    @Test
    public void headersMatch() throws JMSException {
        expectAdmitted(true, "JMSType = 'position'", "JMSCorrelationID = 'trip 1'", "JMSPriority = 6",
                "JMSDeliveryMode = 'PERSISTENT'", "JMSTimestamp > 0", "JMSMessageID LIKE 'ID:%'");
    }

    @Test
    public void whatIsFalseOrUnknownDoesNotMatch() throws JMSException {
        expectAdmitted(false, "speed > 90", "NOT valid", "missing = 1", "NOT (missing = 1)", "JMSPriority = 4", "SPEED = 90");
    }

    @Test
    public void textIsNotANumberUnlessTheSelectorSaysSo() throws JMSException {
        Client client = connect();
        client.send(queue, client.text("text", "total", "12"));
        assertEquals(List.of(), client.browse(queue, "total = 12"));
        assertEquals(List.of("text"), client.browse(queue, "convert_string_expressions:total = 12"));
    }

    @Test
    public void dividingIntegersGivesAnInteger() throws JMSException {
        // ActiveMQ divides in floating point. docs/selectors.md lists the other differences in the language.
        expectAdmitted(true, ON_ACTIVEMQ ? "gear / 2 = 1.5" : "gear / 2 = 1");
    }

    @Test
    public void aQueueKeepsWhatASelectorLeavesOut() throws JMSException {
        Client client = connect();
        for (int n = 0; n < 4; n++) {
            client.send(queue, client.text("" + n, "even", n % 2 == 0));
        }
        expect(client.consume(queue, "NOT even"), "1", "3");
        client.close();
        expectLeft(queue, "0", "2");
    }

    @Test
    public void consumersOfOneQueueEachGetWhatTheySelect() throws JMSException {
        MessageConsumer north = connect().consume(queue, "depot = 'north'");
        MessageConsumer south = connect().consume(queue, "depot = 'south'");
        Client sender = connect();
        for (String depot : List.of("south", "south", "north", "north")) {
            sender.send(queue, sender.text(depot, "depot", depot));
        }
        expect(north, "north", "north");
        expect(south, "south", "south");
    }

    @Test
    public void aMessageIsFoundByTheIdAndTimeThatItsSenderSaw() throws JMSException {
        Client client = connect();
        Message wanted = client.text("wanted");
        client.send(queue, "other");
        client.send(queue, wanted);
        String selector = "JMSMessageID = '" + wanted.getJMSMessageID() + "' AND JMSTimestamp = " + wanted.getJMSTimestamp();
        expect(connect().consume(queue, selector), "wanted");
    }

    @Test
    public void theDeliveryModeCanBeSelected() throws JMSException {
        Client client = connect();
        MessageConsumer fromQueue = client.consume(queue, "JMSDeliveryMode = 'NON_PERSISTENT'");
        MessageConsumer fromTopic = client.consume(topic, "JMSDeliveryMode = 'NON_PERSISTENT'");
        client.send(queue, "persistent");
        client.send(topic, "persistent");
        client.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        client.send(queue, "non-persistent");
        client.send(topic, "non-persistent");
        expect(fromQueue, "non-persistent");
        expect(fromTopic, "non-persistent");
    }

    @Test
    public void anEmptySelectorAdmitsEverything() throws JMSException {
        Client client = connect();
        client.send(queue, "a");
        expect(client.consume(queue, ""), "a");
    }
}
