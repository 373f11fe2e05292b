import javax.jms.Connection;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Publishes one message. Arguments: HOST:PORT TOPIC [USER PASSWORD]. */
public final class Publish {
    private Publish() { }

    public static void main(String[] args) throws Exception {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("ssl://" + args[0]);
        Connection connection = args.length > 2 ? factory.createConnection(args[2], args[3]) : factory.createConnection();
        try {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            session.createProducer(session.createTopic(args[1])).send(session.createTextMessage("hello"));
        } finally {
            connection.close();
        }
    }
}
