import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;

/** Keeps the file args[0] open, and flushes each line of its input to it, with `|` as a line break. */
public class Flush {
    public static void main(String[] args) throws Exception {
        Path file = new Path(args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var out = file.getFileSystem(new Configuration()).create(file, true, 4096, (short) 1, 1 << 20)) {
            for (String line; (line = input.readLine()) != null; ) {
                out.writeBytes(line.replace('|', '\n'));
                out.hflush();
                System.out.println("flushed");
            }
        }
    }
}
