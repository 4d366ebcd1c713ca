import java.io.OutputStream;
import java.time.Duration;
import java.util.BitSet;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes numbered records with acks=all until its input closes, then reads the topic back. */
final class Load {
    private static final long PAUSE_MS = 25;
    private static final Duration READ_LIMIT = Duration.ofMinutes(2);

    private final Properties client;
    private final String topic;
    /** Tells this run's records from those of another producer on the same topic. */
    private final String key = UUID.randomUUID().toString();
    private final BitSet acknowledged = new BitSet();
    private int failed;
    private long slowestNanos;

    Load(Properties client, String topic) {
        this.client = client;
        this.topic = topic;
    }

    Map<String, Number> run() throws Exception {
        write();
        var missing = (BitSet) acknowledged.clone();
        missing.andNot(read());
        return Map.of("acknowledged", acknowledged.cardinality(), "failed", failed,
                "missing", missing.cardinality(), "slowest_send_ms", slowestNanos / 1_000_000);
    }

    private void write() throws Exception {
        var inputClosed = new FutureTask<>(() -> System.in.transferTo(OutputStream.nullOutputStream()));
        var reader = new Thread(inputClosed);
        reader.setDaemon(true);
        reader.start();
        client.put("acks", "all");
        try (var producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer())) {
            int partitions = producer.partitionsFor(topic).size();
            producer.send(new ProducerRecord<>(topic, 0, key, "0")).get();
            acknowledged.set(0);
            Witness.print("writing");
            for (int next = 1; !inputClosed.isDone(); next++) {
                int number = next;
                long start = System.nanoTime();
                var record = new ProducerRecord<>(topic, number % partitions, key, Integer.toString(number));
                producer.send(record, (metadata, error) -> finished(number, System.nanoTime() - start, error));
                Thread.sleep(PAUSE_MS);
            }
        }
    }

    private synchronized void finished(int number, long nanos, Exception error) {
        slowestNanos = Math.max(slowestNanos, nanos);
        if (error == null) {
            acknowledged.set(number);
        } else if (failed++ == 0) {
            System.err.println("the first send that failed: " + error);
        }
    }

    private BitSet read() throws TimeoutException {
        var found = new BitSet();
        try (var consumer = new KafkaConsumer<>(client, new StringDeserializer(), new StringDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            long deadline = System.nanoTime() + READ_LIMIT.toNanos();
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                if (System.nanoTime() > deadline) {
                    throw new TimeoutException("could not read " + topic + " to its end");
                }
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    if (key.equals(record.key())) {
                        found.set(Integer.parseInt(record.value()));
                    }
                }
            }
        }
        return found;
    }
}
