package org.apache.mxnet.compatibility

/** One row of members.tsv, MXNet 1.9.1's list of what a program can name. */
final case class Member(owner: String, member: String, parameters: String, result: String, notes: String) {
  private val Member.Owner(kind, path, typeParameters, parents) = owner: @unchecked

  /** The owner without `org.apache.mxnet.`, such as `module.Module`. */
  val ownerName: String = path.stripPrefix("org.apache.mxnet.")

  val name: String = member.split(' ').last

  def isProtected: Boolean = notes.contains("protected")

  /**
   * One line of Scala that compiles only if the member can be used as in 1.9.1: with its parameters by position, by
   * name and with the defaults left out, and with a result of its type. `id` keeps the lines' names apart.
   */
  def use(id: Int): String = Member.Hidden.foldLeft(definition(s"Use$id")) { case (code, (hidden, alias)) =>
    code.replaceAll(s"(?<![\\w.])$hidden\\b", alias)
  }

  private def isObject: Boolean = kind.endsWith("object")

  private def ownerType: String =
    if (kind == "package object") ownerName.replace(".package", ".`package`.type")
    else if (isObject) s"$ownerName.type"
    else ownerName + (if (typeParameters == null) "" else "[Int]")

  private def definition(holder: String): String = {
    val (variables, lists) = Member.split(parameters)
    val receiver = if (isProtected) "this" else s"any[$ownerType]"
    val ownVariables =
      if (typeParameters == null) "" else s"type ${typeParameters.filter(_.isUpper).last} = Int; "
    def holding(statements: Seq[String]): String = {
      val parent = if (isProtected && !isObject) s" extends $ownerType" else ""
      s"trait $holder$parent { ${ownVariables}def use$variables(): Unit = { ${statements.mkString("; ")} } }"
    }
    def typed(expression: String): String = s"accept[$result]($expression)"
    member.split(' ').head match {
      case "<type>" =>
        val supertypes = Option(parents).toVector.flatMap(_.split(" with ")).filterNot(Member.Internal)
        holding(s"any[$ownerType]" +: supertypes.map(parent => s"accept[$parent](any[$ownerType])"))
      case "<init>" if kind == "abstract class" =>
        holding(Member.calls(lists).map(call => s"{ abstract class Sub extends $ownerType$call }"))
      case "<init>" => holding(Member.calls(lists).map(call => s"new $ownerType$call"))
      case "type" => holding(Seq(typed(s"any[$ownerName.$name]")))
      case "var" => holding(Seq(typed(s"$receiver.$name"), s"$receiver.$name = any[$result]"))
      case _ if name == "unary_-" => holding(Seq(typed(s"-$receiver")))
      case _ => holding(Member.calls(lists).map(call => typed(s"$receiver.`$name`$call")))
    }
  }
}

object Member {
  private val Owner = """([a-z ]+) ([\w.]+)(\[.*?\])?(?: extends (.*))?""".r

  /** Types that users meet but cannot name. The preamble gives them other names. */
  private val Hidden = Seq(
    "NDArrayFuncReturn" -> "Unnameable.FuncReturn",
    "NDArrayInternal" -> "Unnameable.Internal",
    "NativeResource" -> "Unnameable.Resource",
    "MXMonitorCallback" -> "Unnameable.Callback",
    "infer.PredictBase" -> "Unnameable.Predictor"
  )

  private val Internal = Set("WarnIfNotDisposed")

  /** Opens a package outside MXNet's, so that what is private to it stays hidden. A `}` must follow the uses. */
  val Preamble: String =
    """package org.apache.mxnet { object Unnameable { type FuncReturn = NDArrayFuncReturn
      |  type Callback = MXMonitorCallback
      |  type Internal = NDArrayInternal; type Resource = NativeResource; type Predictor = infer.Reachable.Predictor } }
      |package org.apache.mxnet.infer { object Reachable { type Predictor = PredictBase } }
      |package user { object Values { def any[T]: T = ???; def accept[T](value: T): Unit = () }
      |import Values._; import org.apache.mxnet._; import scala.collection.{immutable, mutable}
      |""".stripMargin

  private final case class Parameter(name: String, declared: String, hasDefault: Boolean) {
    def isRepeated: Boolean = declared.endsWith("*")
    def isNameable: Boolean = !isRepeated && !name.startsWith("implicit ")
    def value: String = s"any[${declared.stripPrefix("=> ").stripSuffix("*")}]"
  }

  /** The argument lists to try. */
  private def calls(lists: Seq[Seq[Parameter]]): Seq[String] = {
    def spelled(arguments: Seq[Parameter] => Seq[String]) =
      lists.map(arguments(_).mkString("(", ", ", ")")).mkString
    def positional(list: Seq[Parameter]) =
      list.flatMap(each => Seq.fill(if (each.isRepeated) 2 else 1)(each.value))
    def named(list: Seq[Parameter]) =
      if (!list.forall(_.isNameable)) positional(list) else list.map(each => s"${each.name} = ${each.value}")
    Seq(spelled(positional), spelled(named), spelled(list => named(list.filterNot(_.hasDefault)))).distinct
  }

  /** The type parameters, and the lists of parameters. */
  private def split(signature: String): (String, Seq[Seq[Parameter]]) = {
    val (variables, lists) = pieces(signature.replace("@specialized ", ""), ")]").partition(_.startsWith("["))
    def parameter(text: String): Parameter = {
      val (name, rest) = text.span(_ != ':')
      Parameter(name, rest.drop(2).split(" = ").head, rest.contains(" = "))
    }
    (
      variables.mkString,
      lists.map(list => pieces(list.tail.init, ",").map(_.stripSuffix(",")).map(parameter))
    )
  }

  /** Cuts `text` after each of `ends` that is outside all brackets. */
  private def pieces(text: String, ends: String): Seq[String] = {
    val depths = text.scanLeft(0)((depth, c) => depth + "([".count(_ == c) - ")]".count(_ == c)).tail
    val cuts =
      0 +: text.indices.filter(i => depths(i) == 0 && ends.contains(text(i))).map(_ + 1) :+ text.length
    cuts.zip(cuts.tail).map { case (from, until) => text.substring(from, until).trim }.filter(_.nonEmpty)
  }
}
