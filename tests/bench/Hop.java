import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.management.CountStatisticImpl;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/**
 * The hop on ActiveMQ, in process with KahaDB and no port, under Spring's transacted listener container.
 * "fill" stores in.jsonl, "drain" does the hop, and "dump" writes its output to out.jsonl.
 */
public class Hop {
    static final int CONSUMERS = 32;
    static final ActiveMQQueue IN = new ActiveMQQueue("in");
    static final ActiveMQQueue OUT = new ActiveMQQueue("out");
    static final ObjectMapper JSON = new ObjectMapper();

    static final BrokerService broker = new BrokerService();
    static final ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("vm://localhost?create=false");

    public static void main(String[] args) {
        try {
            broker.setUseJmx(false);
            broker.setAdvisorySupport(false);
            broker.start();
            factory.setWatchTopicAdvisories(false);
            factory.setCopyMessageOnSend(false);
            switch (args[0]) {
                case "fill" -> fill();
                case "drain" -> drain();
                default -> dump();
            }
            broker.stop();
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    static void fill() throws Exception {
        Connection connection = factory.createConnection();
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageProducer producer = session.createProducer(IN);
        int sent = 0;
        for (String line : Files.readAllLines(Path.of("in.jsonl"))) {
            producer.send(session.createTextMessage(line));
            if (++sent % 1000 == 0) {
                session.commit();
            }
        }
        session.commit();
        connection.close();
    }

    /** Makes the files "started" and "drained" as it gets there, then waits to be ended. */
    static void drain() throws Exception {
        ThreadLocal<MessageProducer> producers = new ThreadLocal<>();
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestination(IN);
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(CONSUMERS);
        container.setAutoStartup(false);
        container.setMessageListener((SessionAwareMessageListener<TextMessage>) (message, session) -> {
            if (producers.get() == null) {
                producers.set(session.createProducer(OUT));
            }
            producers.get().send(session.createTextMessage(map(message)));
        });
        container.afterPropertiesSet();

        CountStatisticImpl depth = depthOf(IN);
        long left = depth.getCount();
        Files.createFile(Path.of("started"));
        container.start();
        for (int still = 0; left > 0; ) {
            Thread.sleep(10);
            long now = depth.getCount();
            still = now == left ? still + 1 : 0;
            if (still == 6000) {
                throw new IllegalStateException("no progress for a minute, with " + now + " to go");
            }
            left = now;
        }
        Files.createFile(Path.of("drained"));
        Thread.sleep(60_000);
    }

    static String map(TextMessage message) throws JMSException {
        try {
            JsonNode order = JSON.readTree(message.getText());
            return JSON.writeValueAsString(JSON.createObjectNode()
                .put("id", order.get("id").longValue())
                .put("who", order.get("customer").get("name").textValue().toUpperCase(Locale.ROOT))
                .put("region", order.get("region").textValue())
                .put("total", order.get("total").doubleValue() * 2)
                .put("vip", order.get("customer").get("tier").textValue().equals("gold")));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    static void dump() throws Exception {
        Connection connection = factory.createConnection();
        Session session = connection.createSession(false, Session.DUPS_OK_ACKNOWLEDGE);
        long count = depthOf(OUT).getCount();
        MessageConsumer consumer = session.createConsumer(OUT);
        connection.start();
        try (BufferedWriter out = Files.newBufferedWriter(Path.of("out.jsonl"))) {
            for (long i = 0; i < count; i++) {
                out.write(((TextMessage) consumer.receive(60_000)).getText() + "\n");
            }
        }
        connection.close();
    }

    static CountStatisticImpl depthOf(ActiveMQQueue queue) throws Exception {
        return broker.getDestination(queue).getDestinationStatistics().getMessages();
    }
}
