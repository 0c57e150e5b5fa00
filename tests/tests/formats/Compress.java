import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;

/** Compresses the file args[0] into the directory args[1] with each codec that follows. */
public class Compress {
    public static void main(String[] args) throws Exception {
        byte[] text = Files.readAllBytes(Path.of(args[0]));
        CompressionCodecFactory codecs = new CompressionCodecFactory(new Configuration());
        for (int i = 2; i < args.length; i++) {
            CompressionCodec codec = codecs.getCodecByName(args[i]);
            Path file = Path.of(args[1], "part" + codec.getDefaultExtension());
            try (var out = codec.createOutputStream(Files.newOutputStream(file))) {
                // One long write makes a block of several chunks, and short ones make many blocks.
                int half = text.length / 2;
                out.write(text, 0, half);
                for (int at = half; at < text.length; at += 100) {
                    out.write(text, at, Math.min(100, text.length - at));
                }
            }
        }
    }
}
