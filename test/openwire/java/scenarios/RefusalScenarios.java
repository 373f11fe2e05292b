package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assume.assumeFalse;

import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.Callable;
import javax.jms.DeliveryMode;
import javax.jms.InvalidDestinationException;
import javax.jms.InvalidSelectorException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageFormatException;
import javax.jms.Queue;
import javax.jms.ResourceAllocationException;
import javax.jms.Topic;
import javax.jms.TransactionRolledBackException;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.BlobMessage;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.command.XATransactionId;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** What Mooring will not do arrives as the right class of exception, and the connection stays usable. */
public class RefusalScenarios extends Scenario {
    /** Checks that Mooring refuses what ActiveMQ accepts, and that the client can go on either way. */
    private void expectOnlyMooringRefuses(Client client, Class<? extends JMSException> type, ThrowingRunnable action) throws Throwable {
        if (ON_ACTIVEMQ) {
            action.run();
        } else {
            assertThrows(type, action);
        }
        Queue other = new ActiveMQQueue(unique("allowed"));
        client.send(other, "still working");
        expect(client.consume(other), "still working");
    }

    /** Connects with a token whose grants cover only the queues whose names start with "allowed.". */
    private Client connectWithFewGrants() throws JMSException {
        return connectWithToken("OPENWIRE_LIMITED_PASSWORD");
    }

    @Test
    public void sendingNeedsAGrant() throws Throwable {
        Client client = connectWithFewGrants();
        expectOnlyMooringRefuses(client, JMSSecurityException.class, () -> client.send(queue, "forbidden"));
    }

    @Test
    public void consumingNeedsAGrant() throws Throwable {
        Client client = connectWithFewGrants();
        expectOnlyMooringRefuses(client, JMSSecurityException.class, () -> client.consume(queue));
        expectOnlyMooringRefuses(client, JMSSecurityException.class, () -> client.consume(topic));
        expectOnlyMooringRefuses(client, JMSSecurityException.class, () -> client.browse(queue, null));
    }

    @Test
    public void theFailureOfANonPersistentSendReachesTheExceptionListener() throws Exception {
        assumeFalse("the ActiveMQ of these tests has no users", ON_ACTIVEMQ);
        Client client = connectWithFewGrants();
        client.producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        client.send(queue, "forbidden");
        expectMention(next(client.failures), queue.getQueueName());
        client.send(topic, "forbidden");
        expectMention(next(client.failures), topic.getTopicName());
    }

    @Test
    public void aNameHasALimitedLength() throws Throwable {
        Client client = connect();
        Queue overlong = new ActiveMQQueue(unique("x".repeat(128)));
        expectOnlyMooringRefuses(client, InvalidDestinationException.class, () -> client.send(overlong, "a"));
    }

    @Test
    public void aQueuesNameHasNoWildcards() throws Throwable {
        Client client = connect();
        for (String wildcard : List.of(".*", ".>")) {
            Queue pattern = new ActiveMQQueue(queue.getQueueName() + wildcard);
            expectOnlyMooringRefuses(client, InvalidDestinationException.class, () -> client.consume(pattern));
        }
    }

    @Test
    public void aSelectorMustBeInTheStandardsLanguage() throws Throwable {
        // The client checks the syntax itself, so only one of ActiveMQ's extensions gets as far as the broker.
        Client client = connect();
        expectOnlyMooringRefuses(client, InvalidSelectorException.class, () -> client.consume(queue, "n % 2 = 0"));
    }

    @Test
    public void consumersHaveNoPriorities() throws Throwable {
        Client client = connect();
        Queue preferred = new ActiveMQQueue(queue.getQueueName() + "?consumer.priority=5");
        expectOnlyMooringRefuses(client, JMSException.class, () -> client.consume(preferred));
    }

    @Test
    public void thereAreNoAdvisoryTopics() throws Throwable {
        Client client = connect();
        Topic advisories = new ActiveMQTopic("ActiveMQ.Advisory.Connection");
        expectOnlyMooringRefuses(client, InvalidDestinationException.class, () -> client.consume(advisories));
    }

    @Test
    public void aScheduleCannotRepeat() throws Throwable {
        Client client = connect();
        Message repeated = client.text("repeated", ScheduledMessage.AMQ_SCHEDULED_REPEAT, 1);
        expectOnlyMooringRefuses(client, MessageFormatException.class, () -> client.send(queue, repeated));
        Message hourly = client.text("hourly", ScheduledMessage.AMQ_SCHEDULED_CRON, "0 * * * *");
        expectOnlyMooringRefuses(client, MessageFormatException.class, () -> client.send(queue, hourly));
    }

    @Test
    public void aBlobIsRefused() throws Throwable {
        Client client = connect();
        // The message only carries this URL. Nothing fetches it.
        BlobMessage blob = ((ActiveMQSession) client.session).createBlobMessage(new URL("file:///no-such-blob"));
        expectOnlyMooringRefuses(client, MessageFormatException.class, () -> client.send(queue, blob));
    }

    @Test
    public void anXaTransactionIsRefused() throws Exception {
        XAConnection connection = (XAConnection) open(new ActiveMQXAConnectionFactory(null, PASSWORD, nextUrl()));
        XASession session = connection.createXASession();
        XAResource resource = session.getXAResource();
        XATransactionId xid = new XATransactionId();
        xid.setGlobalTransactionId(unique("global").getBytes(StandardCharsets.UTF_8));
        xid.setBranchQualifier(new byte[] {1});
        Callable<Integer> transaction = () -> {
            resource.start(xid, XAResource.TMNOFLAGS);
            session.createProducer(queue).send(session.createTextMessage("in two phases"));
            resource.end(xid, XAResource.TMSUCCESS);
            int vote = resource.prepare(xid);
            resource.commit(xid, false);
            return vote;
        };

        if (ON_ACTIVEMQ) {
            assertEquals(XAResource.XA_OK, (int) transaction.call());
            expectLeft(queue, "in two phases");
        } else {
            expectMention(assertThrows(XAException.class, transaction::call), "XA");
            expectLeft(queue);
        }
    }

    /** Returns a queue that is full. The Go test limits queues whose names start with "small." to two messages. */
    private Queue fullQueue() throws JMSException {
        assumeFalse("ActiveMQ blocks the sender when its store is full, and has no limit on a queue's length", ON_ACTIVEMQ);
        Queue small = new ActiveMQQueue(unique("small"));
        connect().send(small, "a", "b");
        return small;
    }

    @Test
    public void aFullQueueRefusesUntilItHasRoom() throws JMSException {
        Queue small = fullQueue();
        Client client = connect(AUTO_ACKNOWLEDGE, "jms.sendAcksAsync=false");
        assertThrows(ResourceAllocationException.class, () -> client.send(small, "refused"));
        MessageConsumer consumer = client.consume(small);
        expect(consumer, "a", "b");
        client.send(small, "accepted");
        expect(consumer, "accepted");
    }

    @Test
    public void aFullQueueFailsTheWholeCommit() throws JMSException {
        Queue small = fullQueue();
        Client client = connect(SESSION_TRANSACTED);
        client.send(queue, "discarded");
        client.send(small, "refused");
        assertThrows(TransactionRolledBackException.class, client.session::commit);
        client.send(queue, "kept");
        client.session.commit();
        expectLeft(queue, "kept");
    }

    @Test
    public void aFailedCommitDeliversItsMessagesAgain() throws JMSException {
        Queue small = fullQueue();
        connect().send(queue, "a");
        Client client = connect(SESSION_TRANSACTED);
        MessageConsumer consumer = client.consume(queue);
        expect(consumer, "a");
        client.send(small, "refused");
        assertThrows(TransactionRolledBackException.class, client.session::commit);
        expect(consumer, "a!");
        client.session.commit();
        client.close();
        expectLeft(queue);
    }
}
