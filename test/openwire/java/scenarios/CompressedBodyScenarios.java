package scenarios;

/** Every scenario about bodies also holds when the sender compresses them. */
public class CompressedBodyScenarios extends BodyScenarios {
    @Override
    String[] senderOptions() {
        return new String[] {"jms.useCompression=true"};
    }
}
