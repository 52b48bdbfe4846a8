// sbt "run ../photos/coffee.png"
scalaVersion := "2.13.18"
externalResolvers += Resolver.mavenLocal
libraryDependencies += "dev.remx" %% "remx-infer" % "0.1.0"
// Maven leaves POMs without jars in its repository, and sbt would prefer those to a download.
csrConfiguration ~= (_.withCachePolicies(Vector(lmcoursier.definitions.CachePolicy.FetchMissing)))
