import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** A named array, in the files that tensors.py describes. */
final class Tensor {
  final String name;
  final String dtype;
  final long[] shape;
  final ByteBuffer bytes;

  Tensor(String name, String dtype, long[] shape, ByteBuffer bytes) {
    this.name = name;
    this.dtype = dtype;
    this.shape = shape;
    this.bytes = bytes.order(ByteOrder.nativeOrder());
  }

  static List<Tensor> load(Path folder) throws IOException {
    List<Tensor> tensors = new ArrayList<>();
    for (String line : Files.readAllLines(folder.resolve("index.tsv"))) {
      String[] fields = line.split("\t", 3);
      long[] shape =
          Arrays.stream(fields[1].split(" ")).filter(s -> !s.isEmpty()).mapToLong(Long::parseLong).toArray();
      try (FileChannel file = FileChannel.open(folder.resolve(tensors.size() + ".bin"))) {
        ByteBuffer content = file.map(FileChannel.MapMode.READ_ONLY, 0, file.size());
        ByteBuffer bytes = ByteBuffer.allocateDirect(content.remaining()).put(content).flip();
        tensors.add(new Tensor(fields[2], fields[0], shape, bytes));
      }
    }
    return tensors;
  }

  static void save(Path folder, List<Tensor> tensors) throws IOException {
    Files.createDirectories(folder);
    List<String> index = new ArrayList<>();
    for (Tensor tensor : tensors) {
      byte[] content = new byte[tensor.bytes.remaining()];
      tensor.bytes.get(content);
      Files.write(folder.resolve(index.size() + ".bin"), content);
      String shape = Arrays.stream(tensor.shape).mapToObj(Long::toString).collect(Collectors.joining(" "));
      index.add(String.join("\t", tensor.dtype, shape, tensor.name));
    }
    Files.write(folder.resolve("index.tsv"), index);
  }
}
