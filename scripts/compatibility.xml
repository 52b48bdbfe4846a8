<?xml version="1.0" encoding="UTF-8"?>
<!-- Compares two versions of one artifact. check-compatibility.sh sets the properties. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>dev.remx</groupId>
  <artifactId>remx-compatibility</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <build>
    <directory>${project.basedir}/../target/compatibility/${artifact}</directory>
    <plugins>
      <plugin>
        <groupId>com.github.siom79.japicmp</groupId>
        <artifactId>japicmp-maven-plugin</artifactId>
        <version>0.27.0</version>
        <configuration>
          <oldVersion>
            <dependency>
              <groupId>dev.remx</groupId>
              <artifactId>${artifact}</artifactId>
              <version>${released}</version>
            </dependency>
          </oldVersion>
          <newVersion>
            <dependency>
              <groupId>dev.remx</groupId>
              <artifactId>${artifact}</artifactId>
              <version>${current}</version>
            </dependency>
          </newVersion>
          <parameter>
            <skipPomModules>false</skipPomModules>
            <onlyModified>true</onlyModified>
            <ignoreMissingClasses>true</ignoreMissingClasses>
            <ignoreMissingOldVersion>false</ignoreMissingOldVersion>
            <breakBuildOnBinaryIncompatibleModifications>true</breakBuildOnBinaryIncompatibleModifications>
            <excludes>
              <exclude>${internal}</exclude>
            </excludes>
          </parameter>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>cmp</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
