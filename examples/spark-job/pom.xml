<?xml version="1.0" encoding="UTF-8"?>
<!--
  mvn -q package, then spark-submit target/detect-photos.jar with the package dev.remx:remx-spark_2.13:0.1.0.
  For Spark 3.5, build with -Dscala=2.12 -Dspark=3.5.10.
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>example</groupId>
  <artifactId>detect-photos</artifactId>
  <version>1</version>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
    <scala>2.13</scala>
    <spark>4.0.5</spark>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.remx</groupId>
      <artifactId>remx-spark_${scala}</artifactId>
      <version>0.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-mllib_${scala}</artifactId>
      <version>${spark}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>${project.artifactId}</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <manifest>
              <mainClass>DetectPhotos</mainClass>
            </manifest>
          </archive>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
