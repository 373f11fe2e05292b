package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.util.List;
import java.util.concurrent.Future;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.QueueRequestor;
import javax.jms.QueueSession;
import javax.jms.TemporaryQueue;
import javax.jms.TemporaryTopic;
import javax.jms.TopicRequestor;
import javax.jms.TopicSession;
import org.apache.activemq.command.ActiveMQDestination;
import org.junit.Test;

/** Anyone may send to a temporary destination, only its connection reads it, and it ends with that connection. */
public class TemporaryScenarios extends Scenario {
    /** Answers the next request in capitals. */
    private static Destination answerOne(Client responder, MessageConsumer requests) throws Exception {
        Message request = next(requests);
        allowForActiveMQsRace(responder, request.getJMSReplyTo());
        Message reply = responder.text(text(request).toUpperCase());
        reply.setJMSCorrelationID(request.getJMSMessageID());
        responder.send(request.getJMSReplyTo(), reply);
        return request.getJMSReplyTo();
    }

    /** Waits until the client believes that the destination exists, or that it does not. The broker tells it in the background. */
    private static void awaitKnown(Client client, Destination temporary, boolean known) throws Exception {
        String what = "the client takes " + temporary + (known ? " to exist" : " for deleted");
        eventually(what, () -> client.connection.isDeleted((ActiveMQDestination) temporary) != known);
    }

    /** ActiveMQ's news of a destination can be overtaken by a request that names it. Mooring's comes before the request. */
    private static void allowForActiveMQsRace(Client responder, Destination replies) throws Exception {
        if (ON_ACTIVEMQ) {
            awaitKnown(responder, replies, true);
        }
    }

    private void expectRequestAndReply(Client caller, Destination replies, int deliveryMode) throws Exception {
        Client responder = connect();
        responder.producer.setDeliveryMode(deliveryMode);
        MessageConsumer requests = responder.consume(queue);
        MessageConsumer answers = caller.consume(replies);
        Message request = caller.text("ping");
        request.setJMSReplyTo(replies);
        caller.send(queue, request);

        assertEquals(replies, answerOne(responder, requests));
        Message reply = expect(answers, "PING");
        assertEquals(request.getJMSMessageID(), reply.getJMSCorrelationID());
        assertEquals(replies, reply.getJMSDestination());
    }

    @Test
    public void aTemporaryQueueCarriesAReply() throws Exception {
        Client caller = connect();
        expectRequestAndReply(caller, caller.session.createTemporaryQueue(), DeliveryMode.PERSISTENT);
    }

    @Test
    public void aTemporaryQueueCarriesANonPersistentReply() throws Exception {
        Client caller = connect();
        expectRequestAndReply(caller, caller.session.createTemporaryQueue(), DeliveryMode.NON_PERSISTENT);
    }

    @Test
    public void aTemporaryTopicCarriesAReply() throws Exception {
        Client caller = connect();
        expectRequestAndReply(caller, caller.session.createTemporaryTopic(), DeliveryMode.PERSISTENT);
    }

    @Test
    public void aResponderWithAnotherTokenCanReply() throws Exception {
        Client responder = connectWithToken("OPENWIRE_ADMIN_PASSWORD");
        MessageConsumer requests = responder.consume(queue);
        Client caller = connect();
        TemporaryQueue replies = caller.session.createTemporaryQueue();
        Message request = caller.text("ping");
        request.setJMSReplyTo(replies);
        caller.send(queue, request);
        answerOne(responder, requests);
        expect(caller.consume(replies), "PING");
    }

    @Test
    public void aQueueRequestorGetsItsAnswer() throws Exception {
        Client responder = connect();
        MessageConsumer requests = responder.consume(queue);
        Client caller = connect();
        QueueRequestor requestor = new QueueRequestor((QueueSession) caller.session, queue);
        Future<Message> reply = inBackground(() -> requestor.request(caller.text("ping")));
        answerOne(responder, requests);
        assertEquals("PING", text(reply.get()));
        requestor.close();
    }

    @Test
    public void aTopicRequestorGetsItsAnswer() throws Exception {
        Client responder = connect();
        MessageConsumer requests = responder.consume(topic);
        Client caller = connect();
        TopicRequestor requestor = new TopicRequestor((TopicSession) caller.session, topic);
        Future<Message> reply = inBackground(() -> requestor.request(caller.text("ping")));
        answerOne(responder, requests);
        assertEquals("PING", text(reply.get()));
        requestor.close();
    }

    @Test
    public void aTemporaryQueueKeepsMessagesBetweenConsumers() throws JMSException {
        Client client = connect();
        TemporaryQueue temporary = client.session.createTemporaryQueue();
        client.send(temporary, "a", "b");
        assertEquals(List.of("a", "b"), client.browse(temporary, null));
        MessageConsumer first = client.consume(temporary);
        expect(first, "a");
        first.close();
        expect(client.consume(temporary), "b");
    }

    @Test
    public void aTransactionCanSendToATemporaryQueue() throws JMSException {
        Client client = connect(SESSION_TRANSACTED);
        TemporaryQueue temporary = client.session.createTemporaryQueue();
        client.send(temporary, "discarded");
        client.session.rollback();
        client.send(temporary, "kept");
        client.session.commit();
        expect(client.consume(temporary), "kept");
    }

    @Test
    public void theObjectCanBeHandedToAnotherConnection() throws Exception {
        Client other = connect();
        Client owner = connect();
        for (Destination temporary : List.of(owner.session.createTemporaryQueue(), owner.session.createTemporaryTopic())) {
            MessageConsumer consumer = owner.consume(temporary);
            awaitKnown(other, temporary, true);
            other.send(temporary, "handed over");
            expect(consumer, "handed over");
        }
    }

    @Test
    public void theObjectCanBeHandedToAConnectionThatOpensLater() throws Exception {
        Client owner = connect();
        TemporaryQueue temporary = owner.session.createTemporaryQueue();
        Client later = connect();
        awaitKnown(later, temporary, true);
        later.send(temporary, "handed over");
        expect(owner.consume(temporary), "handed over");
    }

    @Test
    public void aClientThatIgnoresAdvisoriesCanSendAtOnce() throws JMSException {
        Client owner = connect();
        TemporaryQueue temporary = owner.session.createTemporaryQueue();
        connect(AUTO_ACKNOWLEDGE, "jms.watchTopicAdvisories=false").send(temporary, "a");
        expect(owner.consume(temporary), "a");
    }

    @Test
    public void onlyItsConnectionMayConsume() throws JMSException {
        TemporaryQueue temporary = connect().session.createTemporaryQueue();
        Client other = connect();
        assertThrows(InvalidDestinationException.class, () -> other.consume(temporary));
    }

    @Test
    public void aDeletedDestinationRefusesSends() throws Exception {
        Client owner = connect();
        Client other = connect();
        TemporaryQueue temporary = owner.session.createTemporaryQueue();
        awaitKnown(other, temporary, true);
        owner.send(temporary, "never read");
        temporary.delete();
        awaitKnown(owner, temporary, false);
        assertThrows(InvalidDestinationException.class, () -> owner.send(temporary, "too late"));
        awaitKnown(other, temporary, false);
        assertThrows(InvalidDestinationException.class, () -> other.send(temporary, "too late"));
    }

    @Test
    public void aDestinationCanBeDeletedOnlyOnceItsConsumerHasClosed() throws Exception {
        Client client = connect();
        TemporaryTopic temporary = client.session.createTemporaryTopic();
        MessageConsumer consumer = client.consume(temporary);
        assertThrows(JMSException.class, temporary::delete);
        consumer.close();
        temporary.delete();
        awaitKnown(client, temporary, false);
    }

    @Test
    public void aDestinationEndsWithItsConnection() throws Exception {
        Client owner = connect();
        Client other = connect();
        TemporaryQueue temporary = owner.session.createTemporaryQueue();
        awaitKnown(other, temporary, true);
        owner.close();
        awaitKnown(other, temporary, false);
        assertThrows(InvalidDestinationException.class, () -> other.send(temporary, "too late"));
    }

    @Test
    public void aDestinationEndsWhenItsConnectionIsLost() throws Exception {
        Client owner = connect();
        Client other = connect();
        TemporaryQueue temporary = owner.session.createTemporaryQueue();
        awaitKnown(other, temporary, true);
        owner.cut();
        awaitKnown(other, temporary, false);
    }

    @Test
    public void deletedQueuesDoNotCountAgainstALimit() throws JMSException {
        // Spring makes a queue for each request, and a connection may have only 256 at a time.
        Client client = connect();
        client.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        for (String number : numbers(300)) {
            TemporaryQueue temporary = client.session.createTemporaryQueue();
            MessageConsumer consumer = client.consume(temporary);
            client.send(temporary, number);
            expect(consumer, number);
            consumer.close();
            temporary.delete();
        }
    }
}
