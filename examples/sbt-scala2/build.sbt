// sbt "run ../photos/coffee.png"
scalaVersion := "2.13.18"
externalResolvers += Resolver.mavenLocal
libraryDependencies += "dev.remx" %% "remx-infer" % "0.1.0"
