package org.apache.mxnet.internal.jni

import java.io.{BufferedInputStream, DataInputStream, InputStream, IOException, OutputStream}
import java.util.zip.{CheckedOutputStream, CRC32}

import org.apache.mxnet.internal.closing
import org.tukaani.xz.LZMA2InputStream

/** A library that is compressed against another in the jar. scripts/PackLibraries.java writes and describes these. */
private[mxnet] object PackedLibrary {

  /** `open` gives the other library by its name. */
  def unpack(packed: InputStream, open: String => InputStream, library: OutputStream): Unit = {
    val in = new DataInputStream(new BufferedInputStream(packed))
    val baseName = in.readUTF()
    val (base, window, checksum) = (new Array[Byte](in.readInt()), in.readInt(), in.readInt())
    closing(new DataInputStream(open(baseName)))(_.readFully(base))

    val out = new CheckedOutputStream(library, new CRC32)
    new LZMA2InputStream(in, window, base).transferTo(out)
    if (out.getChecksum.getValue.toInt != checksum)
      throw new IOException(s"the packed library does not fit $baseName: are there two remx-core jars?")
  }
}
