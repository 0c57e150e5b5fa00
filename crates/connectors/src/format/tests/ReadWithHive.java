import com.google.gson.Gson;
import java.io.File;
import java.io.PrintStream;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.common.type.HiveDecimal;
import org.apache.hadoop.hive.common.type.Timestamp;
import org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat;
import org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspectorUtils;
import org.apache.hadoop.mapred.*;

/** Prints the integers within each item of some files, as Hive reads them, or why it cannot. */
public class ReadWithHive {
    static final String TYPE = "array<struct<text:string,count:bigint,ratio:double,flag:boolean,day:date,"
        + "time:timestamp,price:decimal(9,2),wide:decimal(38,10)>>";
    static final PrintStream OUT = new PrintStream(System.out, true, java.nio.charset.StandardCharsets.UTF_8);

    public static void main(String[] files) throws Exception {
        for (String file : files) {
            try {
                read(file);
            } catch (ClassCastException refusal) {
                OUT.println(refusal);
            }
        }
    }

    static void read(String file) throws Exception {
        var table = new Properties();
        table.putAll(Map.of("columns", "items", "columns.types", TYPE));
        var job = new JobConf(false);
        table.forEach((key, value) -> job.set((String) key, (String) value));
        var serde = new ParquetHiveSerDe();
        serde.initialize(job, table);

        var split = new FileSplit(new Path(file), 0, new File(file).length(), new String[0]);
        var reader = new MapredParquetInputFormat().getRecordReader(split, job, Reporter.NULL);
        for (var row = reader.createValue(); reader.next(null, row); ) {
            var columns = (List<?>) ObjectInspectorUtils.copyToStandardJavaObject(
                serde.deserialize(row), serde.getObjectInspector());
            for (Object item : (List<?>) columns.get(0)) {
                var values = new ArrayList<Object>((List<?>) item);
                for (int index = 0; index < values.size(); index++) {
                    values.set(index, integer(values.get(index), index == 6 ? 2 : 10));
                }
                OUT.println(new Gson().toJson(values));
            }
        }
    }

    static Object integer(Object value, int scale) {
        if (value instanceof Double ratio) {
            return new java.math.BigInteger(Long.toUnsignedString(Double.doubleToLongBits(ratio)));
        } else if (value instanceof org.apache.hadoop.hive.common.type.Date day) {
            return day.toEpochDay();
        } else if (value instanceof Timestamp time) {
            return time.toEpochMilli();
        } else if (value instanceof HiveDecimal decimal) {
            return decimal.bigDecimalValue().setScale(scale).unscaledValue().toString();
        }
        return value;
    }
}
