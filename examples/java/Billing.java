import java.util.Objects;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Billing turns call records into charges, exactly once each. Receiving a record and sending its charge are one
 * transaction, so a crash of this program or of the gateway neither loses a call nor bills it twice. Run as many
 * copies as you like.
 *
 * <p>It is plain JMS with ActiveMQ's client. docs/java.md has the commands that run it.
 */
public final class Billing {
    private static final long CENTS_PER_MINUTE = 12;

    private Billing() {
    }

    public static void main(String[] args) throws JMSException {
        String url = Objects.requireNonNullElse(System.getenv("MOORING_URL"), "failover:(ssl://localhost:61616)");
        // The password is the token, and the user name is ignored.
        Connection connection = new ActiveMQConnectionFactory(url).createConnection("billing", System.getenv("MOORING_TOKEN"));
        try {
            connection.start();
            bill(connection.createSession(true, Session.SESSION_TRANSACTED));
        } finally {
            connection.close();
        }
    }

    private static void bill(Session session) throws JMSException {
        MessageConsumer calls = session.createConsumer(session.createQueue("calls"));
        MessageProducer charges = session.createProducer(session.createQueue("charges"));
        for (Message call = calls.receive(); call != null; call = calls.receive()) {
            try {
                charges.send(price(session, call));
                session.commit();
            } catch (IllegalArgumentException | JMSException failure) {
                // The record comes again, unless a commit whose answer was lost has taken effect. After its last
                // try it moves to the queue dead-letters, where someone can inspect it.
                System.err.println(call.getJMSMessageID() + ": " + failure.getMessage());
                session.rollback();
            }
        }
    }

    private static Message price(Session session, Message call) throws JMSException {
        if (!(call.getObjectProperty("customer") instanceof String customer)
                || !(call.getObjectProperty("seconds") instanceof Long seconds) || seconds <= 0) {
            throw new IllegalArgumentException("a call needs a customer and a positive number of seconds");
        }
        long cents = (seconds + 59) / 60 * CENTS_PER_MINUTE;
        Message charge = session.createTextMessage(customer + " owes " + cents + " cents");
        charge.setJMSCorrelationID(call.getJMSMessageID());
        charge.setStringProperty("customer", customer);
        charge.setLongProperty("cents", cents);
        return charge;
    }
}
