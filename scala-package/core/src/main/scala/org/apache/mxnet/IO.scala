package org.apache.mxnet

import org.apache.mxnet.internal.data.{CsvRows, ImageRecords, MnistImages, Options}
import org.apache.mxnet.io.FileIter

/**
 * Iterators over files, made from MXNet's parameters. Other threads read and decode the next batches meanwhile.
 * docs/training.md lists the parameters.
 *
 * {{{
 * val batches = IO.CSVIter(Map("data_csv" -> "rows.csv", "data_shape" -> "(3)", "batch_size" -> "100"))
 * }}}
 */
object IO {
  type IterCreateFunc = Map[String, String] => DataIter
  type PackCreateFunc = Map[String, String] => DataPack

  /** Reads the IDX files `image` and `label`, and divides the pixels by 256. */
  def MNISTIter: IterCreateFunc = createIterator("MNISTIter", _)

  /** Decodes and augments the photos of the RecordIO file `path_imgrec`. */
  def ImageRecordIter: IterCreateFunc = createIterator("ImageRecordIter", _)

  /** Reads one example from each line of `data_csv`, and of `label_csv` if it is given. */
  def CSVIter: IterCreateFunc = createIterator("CSVIter", _)

  def MNISTPack: PackCreateFunc = createMXDataPack("MNISTIter")

  /** Spelled as in 1.9.1. */
  def ImageRecodePack: PackCreateFunc = createMXDataPack("ImageRecordIter")

  def CSVPack: PackCreateFunc = createMXDataPack("CSVIter")

  /** The iterator of that name. A parameter that it does not know is logged, and ignored as in 1.9.1. */
  def createIterator(iterName: String, params: Map[String, String]): DataIter = {
    val options = new Options(iterName, params)
    val examples = iterName match {
      case "MNISTIter" => new MnistImages(options)
      case "CSVIter" => new CsvRows(options)
      case "ImageRecordIter" => new ImageRecords(options)
      case _ =>
        throw new IllegalArgumentException(
          s"there is no $iterName; there are MNISTIter, CSVIter and ImageRecordIter"
        )
    }
    val iterator = new FileIter(examples, options)
    options.warnOfUnread()
    iterator
  }

  /** A data set that makes such an iterator for each pass. */
  def createMXDataPack(iterName: String)(params: Map[String, String]): DataPack = new DataPack {
    override def iterator: DataIter = createIterator(iterName, params)
  }
}
