package org.apache.mxnet.cli

import java.nio.charset.StandardCharsets.UTF_8

class ShellSuite extends CommandLineSpec {
  test("sh takes each word as it is") {
    assume(!isWindows, "there is no sh")
    val words = Seq("-Da.b=/c", "two words", "it's", "$HOME", "`id`", "a;b", "*", "~", "back\\slash", "")
    val process = new ProcessBuilder("sh", "-c", Shell.Posix.line(Seq("printf", "<%s>") ++ words)).start()
    assertEquals(new String(process.getInputStream.readAllBytes(), UTF_8), words.mkString("<", "><", ">"))
  }

  // PowerShell 7.6 passes these on as they were.
  test("PowerShell's words are quoted by its own rules") {
    val words = Seq("java", "-Da.b=C:\\x y", "-jar", "remx-cli.jar", "it's", "it’s", "$HOME", "a,b")
    assertEquals(
      Shell.PowerShell.line(words),
      """java '-Da.b=C:\x y' -jar remx-cli.jar 'it''s' 'it’’s' '$HOME' 'a,b'"""
    )
  }
}
