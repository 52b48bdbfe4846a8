import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.CRC32;
import org.tukaani.xz.FinishableWrapperOutputStream;
import org.tukaani.xz.LZMA2Options;

/**
 * Compresses each staged library against the glibc Linux one for its processor, which stays whole so that it loads
 * fastest. The argument is a folder with one for each platform.
 *
 * <p>A packed file holds, as {@code DataOutput} writes them, the other library's name and size, the window's size and
 * the result's CRC-32. Raw LZMA2 follows, with the other library as its preset dictionary.
 */
final class PackLibraries {
  public static void main(String[] args) throws IOException {
    Path staged = Path.of(args[0]);
    try (Stream<Path> files = Files.find(staged, 2, (file, kind) -> kind.isRegularFile())) {
      files.filter(file -> !file.getParent().equals(staged))
          .collect(Collectors.toList())
          .parallelStream()
          .forEach(PackLibraries::pack);
    }
  }

  private static void pack(Path file) {
    String baseName = "linux-" + file.getParent().getFileName().toString().replaceFirst(".*-", "") + "/libremx.so";
    Path baseFile = file.getParent().resolveSibling(baseName);
    if (baseFile.equals(file) || !Files.exists(baseFile)) return;

    Path packed = file.resolveSibling(file.getFileName() + ".packed");
    try (DataOutputStream out = new DataOutputStream(Files.newOutputStream(packed))) {
      byte[] base = Files.readAllBytes(baseFile);
      byte[] library = Files.readAllBytes(file);
      LZMA2Options options = new LZMA2Options();
      options.setDictSize(base.length + library.length);
      options.setPresetDict(base);
      CRC32 checksum = new CRC32();
      checksum.update(library);

      out.writeUTF(baseName);
      out.writeInt(base.length);
      out.writeInt(options.getDictSize());
      out.writeInt((int) checksum.getValue());
      try (var compressed = options.getOutputStream(new FinishableWrapperOutputStream(out))) {
        compressed.write(library);
      }
      Files.delete(file);
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
