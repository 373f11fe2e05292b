package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageEOFException;
import javax.jms.ObjectMessage;
import javax.jms.StreamMessage;
import javax.jms.TextMessage;
import org.apache.activemq.command.ActiveMQMessage;
import org.junit.Before;
import org.junit.Test;

/** The six kinds of message arrive as they were sent, with the exact type of every value. */
public class BodyScenarios extends Scenario {
    /** Java's modified UTF-8 differs from UTF-8 in just the NUL and the emoji. */
    static final String AWKWARD_TEXT = "a\0b é 速度 🚚";

    /** One value of each type that a map or a stream can hold, except bytes, which equals() does not compare. */
    private static final List<Object> VALUES = List.of(
            true, Byte.MIN_VALUE, Short.MIN_VALUE, '速', Integer.MIN_VALUE, Long.MIN_VALUE, 0.1f, 0.1,
            (byte) 1, (short) 1, '\0', 1, 1L, Float.NaN, -0.0, Double.POSITIVE_INFINITY, "", AWKWARD_TEXT);

    private static final byte[] BYTES = {0, 1, -1, -128, 127};

    private Client sender;
    private MessageConsumer consumer;

    /**
     * Returns what a consumer reads for a property, or for a value at the top of a map. The client writes such text in
     * modified UTF-8 and reads it as standard UTF-8, which spoils a NUL or an emoji. Mooring converts it, and ActiveMQ does not.
     */
    static Object asRead(Object value) {
        if (ON_ACTIVEMQ && value instanceof String text) {
            return text.replace("\0", "\ufffd\ufffd").replace("🚚", "\ufffd\ufffd");
        }
        return value;
    }

    /** Returns the options of the sender's URL. */
    String[] senderOptions() {
        return new String[0];
    }

    @Before
    public void connectBothEnds() throws JMSException {
        sender = connect(AUTO_ACKNOWLEDGE, senderOptions());
        consumer = connect(AUTO_ACKNOWLEDGE, "jms.trustAllPackages=true").consume(queue);
    }

    private <T extends Message> T pass(T message, Class<T> kind) throws JMSException {
        sender.send(queue, message);
        return kind.cast(next(consumer));
    }

    @Test
    public void aMessageWithoutABodyIsOfNoOtherKind() throws JMSException {
        assertEquals(ActiveMQMessage.class, pass(sender.session.createMessage(), Message.class).getClass());
    }

    @Test
    public void textKeepsEveryCharacter() throws JMSException {
        for (String text : List.of("plain", AWKWARD_TEXT, AWKWARD_TEXT.repeat(10_000))) {
            assertEquals(text, pass(sender.text(text), TextMessage.class).getText());
        }
    }

    @Test
    public void nullTextDiffersFromEmptyText() throws JMSException {
        assertNull(pass(sender.text(null), TextMessage.class).getText());
        assertEquals("", pass(sender.text(""), TextMessage.class).getText());
    }

    @Test
    public void bytesKeepTheirLength() throws JMSException {
        for (int length : new int[] {0, 1, 4, 1024, 300_000}) {
            byte[] sent = new byte[length];
            new Random(length).nextBytes(sent);
            BytesMessage message = sender.session.createBytesMessage();
            message.writeBytes(sent);

            BytesMessage received = pass(message, BytesMessage.class);
            assertEquals(length, received.getBodyLength());
            byte[] body = new byte[length];
            received.readBytes(body);
            assertArrayEquals(sent, body);
        }
    }

    @Test
    public void bytesWrittenAsValuesAreReadAsValues() throws JMSException {
        BytesMessage message = sender.session.createBytesMessage();
        message.writeInt(7);
        message.writeUTF(AWKWARD_TEXT);

        BytesMessage received = pass(message, BytesMessage.class);
        assertEquals(7, received.readInt());
        assertEquals(AWKWARD_TEXT, received.readUTF());
    }

    @Test
    public void aMapKeepsItsTypes() throws JMSException {
        MapMessage message = sender.session.createMapMessage();
        for (int i = 0; i < VALUES.size(); i++) {
            message.setObject("value" + i, VALUES.get(i));
        }
        message.setBytes("bytes", BYTES);
        message.setBytes("no bytes", new byte[0]);
        message.setObject("null", null);
        message.setString(AWKWARD_TEXT, "an awkward key");

        MapMessage received = pass(message, MapMessage.class);
        for (int i = 0; i < VALUES.size(); i++) {
            assertEquals(asRead(VALUES.get(i)), received.getObject("value" + i));
        }
        assertArrayEquals(BYTES, received.getBytes("bytes"));
        assertArrayEquals(new byte[0], received.getBytes("no bytes"));
        assertTrue(received.itemExists("null"));
        assertNull(received.getObject("null"));
        assertEquals("an awkward key", received.getString(AWKWARD_TEXT));
        Enumeration<?> names = received.getMapNames();
        assertEquals(VALUES.size() + 4, Collections.list(names).size());
    }

    @Test
    public void aMapHoldsLongStrings() throws JMSException {
        // The client changes its encoding at 8,191 characters, and a short string's length field ends at 65,535 bytes.
        for (String text : List.of("x".repeat(8190), "x".repeat(8191), "速".repeat(30_000), AWKWARD_TEXT.repeat(10_000))) {
            MapMessage message = sender.session.createMapMessage();
            message.setString("text", text);
            assertEquals(asRead(text), pass(message, MapMessage.class).getString("text"));
        }
    }

    @Test
    public void aMapHoldsMapsAndLists() throws JMSException {
        Map<String, Object> nested = Map.of("list", List.of(1, 2L, List.of(), Map.of("char", 'c')), "empty", Map.of());
        MapMessage message = sender.session.createMapMessage();
        message.setObject("nested", nested);
        assertEquals(nested, pass(message, MapMessage.class).getObject("nested"));
    }

    @Test
    public void anEmptyMapIsAMap() throws JMSException {
        assertFalse(pass(sender.session.createMapMessage(), MapMessage.class).getMapNames().hasMoreElements());
    }

    @Test
    public void aStreamKeepsItsTypesAndTheirOrder() throws JMSException {
        String longText = "速".repeat(30_000);
        StreamMessage message = sender.session.createStreamMessage();
        for (Object value : VALUES) {
            message.writeObject(value);
        }
        message.writeObject(null);
        message.writeString(longText);
        message.writeBytes(BYTES);

        StreamMessage received = pass(message, StreamMessage.class);
        for (Object value : VALUES) {
            assertEquals(value, received.readObject());
        }
        assertNull(received.readObject());
        assertEquals(longText, received.readString());
        assertArrayEquals(BYTES, (byte[]) received.readObject());
        assertThrows(MessageEOFException.class, received::readObject);
    }

    @Test
    public void anEmptyStreamIsAStream() throws JMSException {
        StreamMessage received = pass(sender.session.createStreamMessage(), StreamMessage.class);
        assertThrows(MessageEOFException.class, received::readObject);
    }

    @Test
    public void anObjectArrivesEqual() throws JMSException {
        ArrayList<Object> object = new ArrayList<>(VALUES);
        assertEquals(object, pass(sender.session.createObjectMessage(object), ObjectMessage.class).getObject());
    }

    @Test
    public void aNullObjectStaysNull() throws JMSException {
        assertNull(pass(sender.session.createObjectMessage(), ObjectMessage.class).getObject());
    }
}
