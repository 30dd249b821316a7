import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import javax.jms.JMSException;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;

/**
 * Asks ActiveMQ's selector evaluator about the cases on standard input.
 *
 * A line is a word and its arguments, with texts in hexadecimal. "message" starts a message,
 * and "set TYPE NAME VALUE" adds to it. "selector TEXT" prints a line with a letter for each
 * message: T, F, U for unknown, or E for an exception; or "refused" and the reason.
 */
public class Evaluate {
    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var output = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        var messages = new ArrayList<ActiveMQMessage>();
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ", -1);
            switch (words[0]) {
                case "message" -> messages.add(new ActiveMQMessage());
                case "set" -> set(messages.get(messages.size() - 1), words[1], text(words[2]), text(words[3]));
                case "selector" -> output.println(evaluate(text(words[1]), messages));
                default -> throw new IllegalArgumentException(line);
            }
        }
        output.flush();
    }

    static String text(String hex) {
        return new String(HexFormat.of().parseHex(hex), StandardCharsets.UTF_8);
    }

    static void set(ActiveMQMessage message, String type, String name, String value) throws JMSException {
        switch (type.equals("field") ? name : type) {
            case "JMSPriority" -> message.setJMSPriority(Integer.parseInt(value));
            case "JMSTimestamp" -> message.setJMSTimestamp(Long.parseLong(value));
            case "JMSMessageID" -> message.setJMSMessageID(value);
            case "JMSCorrelationID" -> message.setJMSCorrelationID(value);
            case "long" -> message.setLongProperty(name, Long.parseLong(value));
            case "double" -> message.setDoubleProperty(name, Double.parseDouble(value));
            case "boolean" -> message.setBooleanProperty(name, Boolean.parseBoolean(value));
            case "string" -> message.setStringProperty(name, value);
            default -> throw new IllegalArgumentException(type + " " + name);
        }
    }

    static String evaluate(String selector, List<ActiveMQMessage> messages) {
        BooleanExpression expression;
        try {
            expression = SelectorParser.parse(selector);
        } catch (JMSException e) {
            return "refused " + String.valueOf(e.getCause()).replaceAll("\\s+", " ");
        }
        var results = new StringBuilder();
        for (ActiveMQMessage message : messages) {
            var context = new NonCachedMessageEvaluationContext();
            context.setMessageReference(message);
            try {
                Object result = expression.evaluate(context);
                results.append(result == null ? 'U' : (Boolean) result ? 'T' : 'F');
            } catch (JMSException | RuntimeException e) {
                results.append('E');
            }
        }
        return results.toString();
    }
}
