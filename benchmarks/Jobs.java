import java.io.IOException;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.*;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/** The comparison's jobs on Hadoop's local runner with two task threads: Jobs NAME IN OUT... */
public class Jobs {
  public static class Span extends Reducer<Text, Text, Text, Text> {
    protected void reduce(Text k, Iterable<Text> vs, Context c) throws IOException, InterruptedException {
      var times = new ArrayList<Long>();
      var pages = new HashSet<String>();
      for (var v : vs) {
        var f = v.toString().split("\t");
        times.add(Long.parseLong(f[0]));
        pages.add(f[1]);
      }
      Collections.sort(times);
      c.write(k, new Text(times.get(times.size() / 2) + " " + pages.size()));
    }
  }
  public static class Halves extends Partitioner<Text, Text> {
    public int getPartition(Text k, Text v, int n) { return k.getBytes()[0] < 85 ? 0 : 1; }
  }
  /** Runs the job once for each output, and prints the seconds of each run. */
  public static void main(String[] a) throws Exception {
    for (var output : Arrays.copyOfRange(a, 2, a.length)) {
      long started = System.nanoTime();
      if (!run(a[0], a[1], output)) System.exit(1);
      System.out.println((System.nanoTime() - started) / 1e9);
    }
  }
  static boolean run(String name, String input, String output) throws Exception {
    var conf = new Configuration();
    conf.setInt("mapreduce.local.map.tasks.maximum", 2);
    conf.setInt("mapreduce.local.reduce.tasks.maximum", 2);
    conf.setInt("mapreduce.client.completion.pollinterval", 20);
    conf.setInt("mapreduce.task.io.sort.mb", 256);
    conf.setInt("io.file.buffer.size", 131072);
    conf.setLong("fs.local.block.size", 128 << 20);
    var job = Job.getInstance(conf);
    job.setNumReduceTasks(2);
    job.setOutputKeyClass(Text.class);
    job.setInputFormatClass(KeyValueTextInputFormat.class);
    job.setOutputValueClass(Text.class);
    if (name.equals("group")) job.setReducerClass(Span.class);
    else job.setPartitionerClass(Halves.class);
    FileInputFormat.setInputPaths(job, new Path(input));
    FileOutputFormat.setOutputPath(job, new Path(output));
    return job.waitForCompletion(false);
  }
}
