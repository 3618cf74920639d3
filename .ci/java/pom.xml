<!-- Fetches the formatter and runs Checkstyle, for .ci/run. Maven builds none of the project's Java. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>millpond</groupId>
  <artifactId>java-checks</artifactId>
  <version>1</version>
  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <root>${project.basedir}/../..</root>
  </properties>
  <build>
    <directory>${root}/target/java-checks</directory>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
        <configuration>
          <!-- The last release that runs on Java 17. -->
          <artifact>com.google.googlejavaformat:google-java-format:1.28.0:jar:all-deps</artifact>
          <outputDirectory>${project.build.directory}</outputDirectory>
          <stripClassifier>true</stripClassifier>
          <stripVersion>true</stripVersion>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>${project.basedir}/checkstyle.xml</configLocation>
          <sourceDirectories>
            <sourceDirectory>${root}/bench/lab/src</sourceDirectory>
            <sourceDirectory>${root}/conformance/java</sourceDirectory>
            <sourceDirectory>${root}/crates/millpond-broker/tests/java_client</sourceDirectory>
          </sourceDirectories>
        </configuration>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <!-- The last release that runs on Java 17. -->
            <version>12.3.1</version>
          </dependency>
        </dependencies>
      </plugin>
    </plugins>
  </build>
</project>
