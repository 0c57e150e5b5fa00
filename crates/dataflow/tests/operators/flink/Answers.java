import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.*;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.sink.SinkFunction;
import org.apache.flink.streaming.api.functions.source.SourceFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.*;

/**
 * Runs the cases of answers.txt on Flink, and writes its rows into their last column.
 *
 * <pre>
 * javac -proc:none -cp "$FLINK_HOME/lib/*" -d /tmp/answers Answers.java
 * java --add-opens=java.base/java.util=ALL-UNNAMED -cp "/tmp/answers:$FLINK_HOME/lib/*" Answers answers.txt
 * </pre>
 */
@SuppressWarnings("deprecation")
public class Answers {
    static final List<Queue<String>> ROWS = new ArrayList<>();
    static final OutputTag<String> LATE = new OutputTag<>("late", Types.STRING);

    public static void main(String[] args) throws Exception {
        Path file = Path.of(args[0]);
        List<String> lines = Files.readAllLines(file);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(1);
        env.setBufferTimeout(0);
        for (String line : lines) {
            int index = ROWS.size();
            ROWS.add(new ConcurrentLinkedQueue<>());
            if (line.startsWith("#")) continue;
            String[] columns = line.split(" \\| ?");
            DataStream<String> input = env.addSource(new Script(columns[1]));
            rows(columns[0].split(" "), input).addSink(new Keep(index));
        }
        env.execute();
        for (int i = 0; i < lines.size(); i++) {
            if (lines.get(i).startsWith("#")) continue;
            String question = lines.get(i).substring(0, lines.get(i).lastIndexOf('|'));
            lines.set(i, question + "| " + String.join(" ", ROWS.get(i).stream().sorted().toList()));
        }
        Files.write(file, lines);
    }

    static DataStream<String> rows(String[] operator, DataStream<String> input) {
        long[] n = Arrays.stream(operator).skip(1).mapToLong(Long::parseLong).toArray();
        switch (operator[0]) {
            case "sliding":
                return windows(input, SlidingEventTimeWindows.of(ms(n[0]), ms(n[1]), ms(n[2])), n[3]);
            case "session":
                return windows(input, EventTimeSessionWindows.withGap(ms(n[0])), n[1]);
            case "count":
                return keyed(input).countWindow(n[0], n[1]).reduce((a, b) -> a + "+" + b);
            default:
                return keyed(input.filter(step -> !step.startsWith("r")))
                        .intervalJoin(keyed(input.filter(step -> step.startsWith("r"))))
                        .between(ms(n[0]), ms(n[1]))
                        .process(new Pair());
        }
    }

    static DataStream<String> windows(
            DataStream<String> input, WindowAssigner<Object, TimeWindow> assigner, long lateness) {
        WindowFunction<String, String, String, TimeWindow> count = (key, window, records, out) -> {
            int size = 0;
            for (String ignored : records) size++;
            out.collect(window.getStart() + ".." + window.getEnd() + ":" + size);
        };
        SingleOutputStreamOperator<String> rows = keyed(input).window(assigner)
                .allowedLateness(ms(lateness)).sideOutputLateData(LATE).apply(count, Types.STRING);
        return rows.union(rows.getSideOutput(LATE).map(step -> "late:" + step));
    }

    static KeyedStream<String, String> keyed(DataStream<String> input) {
        return input.keyBy(step -> "", Types.STRING);
    }

    static Duration ms(long millis) {
        return Duration.ofMillis(millis);
    }

    static class Pair extends ProcessJoinFunction<String, String, String> {
        public void processElement(String left, String right, Context context, Collector<String> out) {
            out.collect(left + "+" + right + "@" + context.getTimestamp());
        }
    }

    record Keep(int index) implements SinkFunction<String> {
        public void invoke(String row, Context context) {
            ROWS.get(index).add(row);
        }
    }

    /** Pauses before each step, because only time orders the two inputs of a join. */
    record Script(String steps) implements SourceFunction<String> {
        public void run(SourceContext<String> out) throws Exception {
            Thread.sleep(15_000);
            for (String step : steps.split(" ")) {
                Thread.sleep(1_000);
                long time = Long.parseLong(step.replaceFirst("^[rw]", ""));
                if (step.startsWith("w")) out.emitWatermark(new Watermark(time));
                else out.collectWithTimestamp(step, time);
            }
            Thread.sleep(1_000);
        }

        public void cancel() {}
    }
}
