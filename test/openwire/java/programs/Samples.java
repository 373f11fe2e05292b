package programs;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.Session;
import javax.jms.StreamMessage;

/** The messages that Peer sends. samples_test.go has the same ones as Go sees them. */
final class Samples {
    private static final String TEXT = "a\0é速🚚";
    private static final byte[] BYTES = {0, 1, -1};

    private Samples() {
    }

    static Message make(Session session, String name) throws JMSException {
        return switch (name) {
            case "text" -> session.createTextMessage(TEXT);
            case "null-text" -> session.createTextMessage(null);
            case "bytes" -> bytes(session);
            case "map" -> map(session);
            case "stream" -> stream(session);
            case "object" -> session.createObjectMessage(new ArrayList<>(List.of("pear", 2)));
            case "properties" -> properties(session);
            default -> throw new IllegalArgumentException("there is no sample " + name);
        };
    }

    private static Message bytes(Session session) throws JMSException {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(BYTES);
        return message;
    }

    private static Message map(Session session) throws JMSException {
        MapMessage message = session.createMapMessage();
        message.setBoolean("boolean", true);
        message.setByte("byte", (byte) -1);
        message.setShort("short", (short) -2);
        message.setInt("int", -3);
        message.setLong("long", -4);
        message.setFloat("float", 0.5f);
        message.setDouble("double", 0.25);
        message.setChar("char", '速');
        message.setString("string", TEXT);
        message.setBytes("bytes", BYTES);
        message.setObject("null", null);
        message.setObject("nested", Map.of("list", List.of(1, TEXT)));
        return message;
    }

    private static Message stream(Session session) throws JMSException {
        StreamMessage message = session.createStreamMessage();
        message.writeShort((short) 1);
        message.writeString(TEXT);
        message.writeFloat(0.5f);
        message.writeBytes(BYTES);
        return message;
    }

    private static Message properties(Session session) throws JMSException {
        Message message = session.createMessage();
        message.setBooleanProperty("boolean", true);
        message.setByteProperty("byte", (byte) -1);
        message.setShortProperty("short", (short) -2);
        message.setIntProperty("int", -3);
        message.setLongProperty("long", -4);
        message.setFloatProperty("float", 0.5f);
        message.setDoubleProperty("double", 0.25);
        message.setStringProperty("string", "é速🚚");
        return message;
    }
}
