<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.remx</groupId>
    <artifactId>remx-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <!-- What pom.xml and pom-2.12.xml share. They exist since Maven wants a constant for an artifactId. -->
  <artifactId>remx-spark-common</artifactId>
  <packaging>pom</packaging>
  <description>Spark ML transformers for object detection, image classification and prediction</description>

  <properties>
    <module.name>org.apache.mxnet.spark</module.name>
    <!-- The oldest line that is supported, since Spark stays compatible with what was built on it. -->
    <spark.version>4.0.5</spark.version>
    <spark.jvm.options>@${project.basedir}/src/test/jvm.options</spark.jvm.options>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.remx</groupId>
      <artifactId>remx-infer_${scala.binary.version}</artifactId>
      <version>${project.version}</version>
      <exclusions>
        <exclusion>
          <!-- Spark brings a newer one, which ours must not displace. -->
          <groupId>org.slf4j</groupId>
          <artifactId>slf4j-api</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-mllib_${scala.binary.version}</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>2.0.16</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>dev.remx</groupId>
      <artifactId>remx-core_${scala.binary.version}</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>dev.remx</groupId>
      <artifactId>remx-infer_${scala.binary.version}</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <argLine>"${spark.jvm.options}" -Djava.awt.headless=true -XX:TieredStopAtLevel=1</argLine>
          <environmentVariables>
            <SPARK_LOCAL_IP>127.0.0.1</SPARK_LOCAL_IP>
            <SPARK_HOME>${project.build.directory}/spark-home</SPARK_HOME>
            <SPARK_SCALA_VERSION>${scala.binary.version}</SPARK_SCALA_VERSION>
          </environmentVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>scala-2.12</id>
      <properties>
        <spark.version>3.5.10</spark.version>
        <!-- The other modules' slow suites do not depend on Scala's version, but a cluster's does on Spark's. -->
        <skipped.tests/>
      </properties>
      <dependencies>
        <dependency>
          <!-- The one that Spark 3.5 ships. Maven picks an older one, with which Spark cannot read JSON. -->
          <groupId>com.fasterxml.jackson.core</groupId>
          <artifactId>jackson-core</artifactId>
          <version>2.15.2</version>
          <scope>provided</scope>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <!-- make spark-bench -->
      <id>spark-bench</id>
      <build>
        <plugins>
          <plugin>
            <groupId>org.codehaus.mojo</groupId>
            <artifactId>exec-maven-plugin</artifactId>
            <version>3.5.0</version>
            <executions>
              <execution>
                <phase>test</phase>
                <goals>
                  <goal>exec</goal>
                </goals>
                <configuration>
                  <executable>${java.home}/bin/java</executable>
                  <classpathScope>test</classpathScope>
                  <commandlineArgs>"${spark.jvm.options}" -Xms1g -Xmx1g -XX:+AlwaysPreTouch -classpath %classpath
                    org.apache.mxnet.spark.SparkBenchmark ${bench.arguments}</commandlineArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
