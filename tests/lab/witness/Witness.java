import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.config.ConfigResource;

/**
 * Reports on a cluster through Kafka's own client, so that no test takes kmend's word.
 * Answers the request in its arguments, or else each line of its input, with one line of JSON.
 */
public final class Witness {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws Exception {
        var client = new Properties();
        try (var file = new FileReader(args[0])) {
            client.load(file);
        }
        if (args.length > 1) {
            print(answer(client, Arrays.copyOfRange(args, 1, args.length)));
            return;
        }
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                print(Map.of("Ok", answer(client, line.split(" "))));
            } catch (Exception error) {
                print(Map.of("Err", error.toString()));
            }
        }
    }

    static void print(Object value) throws Exception {
        System.out.println(JSON.writeValueAsString(value));
    }

    private static Object answer(Properties client, String[] words) throws Exception {
        if (words[0].equals("produce")) {
            return new Load(client, words[1]).run();
        }
        // A new client for each request, so that no answer comes from a cache.
        try (var admin = Admin.create(client)) {
            return switch (words[0]) {
                case "create" -> create(admin, words);
                case "partitions" -> partitions(admin, admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get());
                case "quorum-leader" -> admin.describeMetadataQuorum().quorumInfo().get().leaderId();
                case "controller" -> admin.describeCluster().controller().get().id();
                case "configs" -> configs(admin, words[1], words.length > 2 ? words[2] : "");
                default -> throw new IllegalArgumentException("unknown request " + words[0]);
            };
        }
    }

    /** create NAME PARTITIONS REPLICAS [KEY=VALUE...] */
    private static String create(Admin admin, String[] words) throws Exception {
        var config = new TreeMap<String, String>();
        for (var pair : Arrays.copyOfRange(words, 4, words.length)) {
            var halves = pair.split("=", 2);
            config.put(halves[0], halves[1]);
        }
        var topic = new NewTopic(words[1], Integer.parseInt(words[2]), Short.parseShort(words[3])).configs(config);
        admin.createTopics(List.of(topic)).all().get();
        return words[1];
    }

    record Partition(String topic, int index, Integer leader, List<Integer> replicas, List<Integer> isr) {}

    private static List<Partition> partitions(Admin admin, Collection<String> topics) throws Exception {
        var all = new ArrayList<Partition>();
        for (var topic : new TreeMap<>(admin.describeTopics(topics).allTopicNames().get()).values()) {
            for (var partition : topic.partitions()) {
                var leader = partition.leader() == null || partition.leader().id() < 0 ? null : partition.leader().id();
                all.add(new Partition(topic.name(), partition.partition(), leader, ids(partition.replicas()), ids(partition.isr())));
            }
        }
        return all;
    }

    private static List<Integer> ids(List<Node> nodes) {
        return nodes.stream().map(Node::id).toList();
    }

    record Setting(String value, String source) {}

    /** configs TOPIC NAME | configs BROKER [ID] */
    private static Map<String, Setting> configs(Admin admin, String type, String name) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.valueOf(type), name);
        var settings = new TreeMap<String, Setting>();
        for (var entry : admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()) {
            settings.put(entry.name(), new Setting(entry.value(), entry.source().name()));
        }
        return settings;
    }
}
