package scenarios;

import static javax.jms.Session.AUTO_ACKNOWLEDGE;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assume.assumeFalse;

import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import javax.jms.Connection;
import javax.jms.InvalidClientIDException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.MessageConsumer;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.Test;

/** Logging in, client ids, and the options of a URL that change what goes over the wire. */
public class ConnectionScenarios extends Scenario {
    private void expectWorking(Client client) throws JMSException {
        MessageConsumer consumer = client.consume(queue);
        client.send(queue, BodyScenarios.AWKWARD_TEXT);
        expect(consumer, BodyScenarios.AWKWARD_TEXT);
        client.close();
    }

    @Test
    public void aPlainUrlNeedsNoOptions() throws JMSException {
        expectWorking(new Client(open(new ActiveMQConnectionFactory(null, PASSWORD, nextUrl())), AUTO_ACKNOWLEDGE));
    }

    @Test
    public void aFailoverUrlNeedsNoOptions() throws JMSException {
        String url = "failover:(" + String.join(",", URLS) + ")";
        expectWorking(new Client(open(new ActiveMQConnectionFactory(null, PASSWORD, url)), AUTO_ACKNOWLEDGE));
    }

    @Test
    public void olderVersionsOfTheProtocolWork() throws JMSException {
        expectWorking(connect(AUTO_ACKNOWLEDGE, "wireFormat.version=10"));
        expectWorking(connect(AUTO_ACKNOWLEDGE, "wireFormat.version=11"));
    }

    @Test
    public void theBrokerHasAName() throws Exception {
        Client client = connect();
        eventually("the client knows the broker's name", () -> client.connection.getBrokerName() != null);
    }

    @Test
    public void aStoppedConnectionDeliversNothing() throws JMSException {
        Client client = connect();
        MessageConsumer consumer = client.consume(queue);
        client.connection.stop();
        client.send(queue, "a");
        assertNull(consumer.receive(50));
        client.connection.start();
        expect(consumer, "a");
    }

    @Test
    public void aConnectionMayLieUnusedBeforeItLogsIn() throws Exception {
        // A pool opens connections ahead of need, and the client sends its password only at the first use.
        ActiveMQConnection connection = open(factory(nextUrl(), PASSWORD));
        Thread.sleep(Long.parseLong(System.getenv("OPENWIRE_REGISTER_TIMEOUT_MILLIS")) + 1000);
        expectWorking(new Client(connection, AUTO_ACKNOWLEDGE));
    }

    @Test
    public void keepAlivesHoldAnIdleConnectionOpen() throws Exception {
        Client client = connect(AUTO_ACKNOWLEDGE,
                "wireFormat.maxInactivityDuration=3000", "wireFormat.maxInactivityDurationInitalDelay=1000");
        // The client looks for traffic once in each period, and gives up at the end of the first that had none.
        assertNull(client.failures.poll(7500, TimeUnit.MILLISECONDS));
        expectWorking(client);
    }

    @Test
    public void aClientIdIsRefusedWhileItIsInUse() throws JMSException {
        String clientId = unique("client");
        Client holder = connect(AUTO_ACKNOWLEDGE, "jms.clientID=" + clientId);
        // In a cluster, one of these two is on the holder's gateway and the other is not.
        for (int i = 0; i < 2; i++) {
            Connection rival = open(factory(nextUrl(), PASSWORD));
            assertThrows(InvalidClientIDException.class, () -> rival.setClientID(clientId));
        }
        expectWorking(holder);
        expectWorking(connect(AUTO_ACKNOWLEDGE, "jms.clientID=" + clientId));
    }

    @Test
    public void aClientIdBelongsToATokensName() throws JMSException {
        String clientId = unique("client");
        Client holder = connect(AUTO_ACKNOWLEDGE, "jms.clientID=" + clientId);
        ActiveMQConnection other = open(factory(nextUrl(), System.getenv("OPENWIRE_ADMIN_PASSWORD")));
        if (ON_ACTIVEMQ) {
            // All of ActiveMQ's users share one set of client ids.
            assertThrows(InvalidClientIDException.class, () -> other.setClientID(clientId));
        } else {
            other.setClientID(clientId);
            expectWorking(new Client(other, AUTO_ACKNOWLEDGE));
        }
        expectWorking(holder);
    }

    @Test
    public void aWrongPasswordIsRefused() throws JMSException {
        assumeFalse("the ActiveMQ of these tests has no users", ON_ACTIVEMQ);
        for (String password : Arrays.asList("guest", "", null)) {
            Connection connection = open(factory(nextUrl(), password));
            expectRefusal(JMSSecurityException.class, "token", connection::start);
        }
    }

    @Test
    public void aWrongPasswordIsRefusedOverFailover() throws JMSException {
        assumeFalse("the ActiveMQ of these tests has no users", ON_ACTIVEMQ);
        Connection connection = open(factory(failoverUrl(), "guest"));
        expectRefusal(JMSSecurityException.class, "token", connection::start);
    }

    @Test
    public void aTokenThatIsNotSharedServesOneConnection() throws JMSException {
        String variable = "OPENWIRE_UNSHARED_PASSWORD";
        Client first = connectWithToken(variable);
        if (ON_ACTIVEMQ) {
            // An ActiveMQ user may have any number of connections.
            expectWorking(connectWithToken(variable));
        } else {
            // In a cluster, one of these two is on the first connection's gateway and the other is not.
            expectRefusal(JMSSecurityException.class, "--shared", () -> connectWithToken(variable));
            expectRefusal(JMSSecurityException.class, "--shared", () -> connectWithToken(variable));
        }
        expectWorking(first);
        expectWorking(connectWithToken(variable));
    }
}
