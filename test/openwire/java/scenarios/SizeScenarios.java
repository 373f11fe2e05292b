package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assume.assumeFalse;

import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageFormatException;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;
import org.junit.Test;

/** A message over one of Mooring's limits fails that send and nothing else. ActiveMQ has none of these limits by default. */
public class SizeScenarios extends Scenario {
    /** The default of gateway.max-body. */
    private static final int MAX_BODY = 1 << 20;

    private static final int MAX_DEPTH = 32;

    private static BytesMessage zeros(Client client, int length) throws JMSException {
        BytesMessage message = client.session.createBytesMessage();
        message.writeBytes(new byte[length]);
        return message;
    }

    /** Returns lists within lists, so many deep. */
    private static Object nested(int depth) {
        return depth == 0 ? "core" : List.of(nested(depth - 1));
    }

    /** Sends a message that only ActiveMQ accepts, and checks that the next send works on both brokers. */
    private void expectTooMuchForMooring(Client client, Message message) throws JMSException {
        MessageConsumer consumer = connect().consume(queue);
        if (ON_ACTIVEMQ) {
            client.send(queue, message);
            assertEquals(message.getJMSMessageID(), next(consumer).getJMSMessageID());
        } else {
            assertThrows(MessageFormatException.class, () -> client.send(queue, message));
        }
        client.send(queue, MARKER);
        expect(consumer, MARKER);
        consumer.close();
    }

    @Test
    public void aBodyOfExactlyTheLimitPasses() throws JMSException {
        Client client = connect();
        client.send(queue, zeros(client, MAX_BODY));
        assertEquals(MAX_BODY, ((BytesMessage) next(connect().consume(queue))).getBodyLength());
    }

    @Test
    public void oneByteMoreFailsTheSend() throws JMSException {
        Client client = connect();
        expectTooMuchForMooring(client, zeros(client, MAX_BODY + 1));
    }

    @Test
    public void aFarLargerBodyFailsTheSend() throws JMSException {
        Client client = connect();
        expectTooMuchForMooring(client, zeros(client, 8 * MAX_BODY));
    }

    @Test
    public void aFailoverClientDoesNotRetryForEver() throws JMSException {
        Client client = connectTo(failoverUrl(), AUTO_ACKNOWLEDGE);
        expectTooMuchForMooring(client, zeros(client, 4 * MAX_BODY));
    }

    @Test
    public void theLimitAppliesToBytesAfterInflation() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.useCompression=true");
        expectTooMuchForMooring(client, zeros(client, 16 * MAX_BODY));
    }

    @Test
    public void theLimitAppliesToTextAfterInflation() throws JMSException {
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.useCompression=true");
        expectTooMuchForMooring(client, client.text("x".repeat(8 * MAX_BODY)));
    }

    @Test
    public void propertiesHaveALimitOfTheirOwn() throws JMSException {
        Client client = connect();
        expectTooMuchForMooring(client, client.text("small", "large", "x".repeat(100_000)));
    }

    @Test
    public void nestingWithinTheLimitPasses() throws JMSException {
        Client client = connect();
        // The map of the body, or of the properties, is the first level.
        Object value = nested(MAX_DEPTH - 1);
        MapMessage message = client.session.createMapMessage();
        message.setObject("nested", value);
        message.setObjectProperty("nested", value);
        client.send(queue, message);

        MapMessage received = (MapMessage) next(connect().consume(queue));
        assertEquals(value, received.getObject("nested"));
        assertEquals(value, received.getObjectProperty("nested"));
    }

    @Test
    public void aBodyThatIsNestedTooDeeplyFailsTheSend() throws JMSException {
        Client client = connect();
        MapMessage message = client.session.createMapMessage();
        message.setObject("nested", nested(MAX_DEPTH + 1));
        expectTooMuchForMooring(client, message);
    }

    @Test
    public void aPropertyThatIsNestedTooDeeplyFailsTheSend() throws JMSException {
        Client client = connect();
        expectTooMuchForMooring(client, client.text("shallow", "nested", nested(MAX_DEPTH + 1)));
    }

    @Test
    public void anAsynchronousSendFailsToTheExceptionListener() throws Exception {
        assumeFalse("ActiveMQ accepts the message", ON_ACTIVEMQ);
        // The message overfills the window, so the second send proves that the refusal has opened it again.
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.useAsyncSend=true", "jms.producerWindowSize=4096");
        client.send(queue, zeros(client, 2 * MAX_BODY));
        JMSException failure = next(client.failures);
        assertEquals(MessageFormatException.class, failure.getClass());
        expectMention(failure, "gateway.max-body");
        client.send(queue, MARKER);
        expect(connect().consume(queue), MARKER);
    }

    @Test
    public void aCallbackIsToldOfTheFailure() throws Exception {
        assumeFalse("ActiveMQ accepts the message", ON_ACTIVEMQ);
        Client client = connect();
        BlockingQueue<Object> outcomes = new LinkedBlockingQueue<>();
        ((ActiveMQMessageProducer) client.producer).send(queue, zeros(client, 2 * MAX_BODY), new AsyncCallback() {
            @Override
            public void onSuccess() {
                outcomes.add("stored");
            }

            @Override
            public void onException(JMSException failure) {
                outcomes.add(failure);
            }
        });
        assertEquals(MessageFormatException.class, next(outcomes).getClass());
    }

    @Test
    public void aSendInATransactionFailsItsCommit() throws JMSException {
        assumeFalse("ActiveMQ accepts the message", ON_ACTIVEMQ);
        Client client = connect(SESSION_TRANSACTED);
        client.send(queue, "discarded");
        client.send(queue, zeros(client, 2 * MAX_BODY));
        expectRefusal(TransactionRolledBackException.class, "gateway.max-body", client.session::commit);
        client.send(queue, "kept");
        client.session.commit();
        expectLeft(queue, "kept");
    }
}
