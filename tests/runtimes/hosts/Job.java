import java.nio.ByteBuffer;
import java.util.zip.CRC32;
import java.util.zip.Deflater;
import java.util.stream.IntStream;

/** Threads, the compiler, direct buffers and zlib all use malloc. */
public class Job {
    static long pack(int seed) {
        ByteBuffer text = ByteBuffer.allocateDirect(200_000), packed = ByteBuffer.allocateDirect(300_000);
        while (text.hasRemaining())
            text.putInt(text.position() % (seed + 7));
        Deflater deflater = new Deflater();
        deflater.setInput(text.flip());
        deflater.finish();
        deflater.deflate(packed);
        deflater.end();
        CRC32 sum = new CRC32();
        sum.update(packed.flip());
        return sum.getValue();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 100).parallel().mapToLong(Job::pack).sum());
        System.gc();
        System.exit(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
