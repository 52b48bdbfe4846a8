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
  <artifactId>remx-infer-common</artifactId>
  <packaging>pom</packaging>
  <description>Object detection, image classification and prediction with MXNet checkpoints</description>

  <properties>
    <module.name>org.apache.mxnet.infer</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.remx</groupId>
      <artifactId>remx-core_${scala.binary.version}</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>dev.remx</groupId>
      <artifactId>remx-core_${scala.binary.version}</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <executions>
          <execution>
            <id>test-helpers</id>
            <goals>
              <goal>test-jar</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
