package scenarios;

import static javax.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assume.assumeFalse;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.TransactionContext;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.transaction.Synchronization;
import org.apache.activemq.transport.DefaultTransportListener;
import org.junit.Test;

/**
 * A failover: client sends a transaction's acknowledgements just before its commit. If the connection is lost between
 * the two, the client repeats the transaction without them. That commit must fail, or the work would be done twice.
 */
public class LostAcknowledgementScenarios extends Scenario {
    /** Has the client's open transaction lose its connection after the acknowledgements, and begin to commit before it has the next one. */
    private static void cutBeforeCommit(Client client) {
        BlockingQueue<Boolean> interruptions = new LinkedBlockingQueue<>();
        client.connection.addTransportListener(new DefaultTransportListener() {
            @Override
            public void transportInterupted() {
                interruptions.add(true);
            }
        });
        TransactionContext transaction = ((ActiveMQSession) client.session).getTransactionContext();
        transaction.addSynchronization(new Synchronization() {
            @Override
            public void beforeEnd() throws Exception {
                client.cut();
                next(interruptions);
                // The client guards against this with a flag. It misses a loss that comes just after it has read that.
                transaction.setRollbackOnly(false);
            }
        });
    }

    private void expectWorkDoneOnce(String... results) throws Exception {
        assumeFalse("ActiveMQ commits without the acknowledgement", ON_ACTIVEMQ);
        Queue output = new ActiveMQQueue(unique("output"));
        connect().send(queue, "job");
        Client worker = connectTo(failoverUrl(), SESSION_TRANSACTED, "initialReconnectDelay=500");
        MessageConsumer consumer = worker.consume(queue);
        expect(consumer, "job");
        worker.send(output, results);
        cutBeforeCommit(worker);
        assertThrows(TransactionRolledBackException.class, worker.session::commit);

        assertEquals("job", text(next(consumer)));
        worker.send(output, results);
        worker.session.commit();
        worker.close();
        expectLeft(queue);
        expectLeft(output, results);
    }

    @Test
    public void aResultIsNotStoredWithoutItsAcknowledgement() throws Exception {
        expectWorkDoneOnce("result");
    }

    @Test
    public void aCommitThatOnlyAcknowledgesIsNotTakenForDone() throws Exception {
        expectWorkDoneOnce();
    }
}
