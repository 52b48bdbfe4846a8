#!/bin/bash
# Builds and runs the example projects outside the checkout, against what `make install wheel` has made.
# Needs sbt, pip, spark-submit and spark-sql on the PATH, and a JDK 25 in JAVA_25_HOME or under /usr/lib/jvm.
# Usage, from the root of the checkout: test-examples.sh VERSION [EXAMPLE...]
set -euo pipefail

version=$1
shift
wheel=$PWD/target/wheel/remx-$version-py3-none-any.whl
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R examples/{maven-java,sbt-scala2,sbt-scala3,spark-job,pyspark,spring-service} examples/photos/coffee.png "$work"
cd "$work"
photo=$work/coffee.png

export SPARK_LOCAL_IP=127.0.0.1
spark_flags=(--master 'local[2]' --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1)
# A cache of its own, since Ivy would keep serving an earlier build of this version.
remx_flags=(--packages "dev.remx:remx-spark_2.13:$version" --conf "spark.jars.ivy=$work/ivy")

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

finds_the_cup() {
  "$@" > "$work/log" 2>&1 || fail "$* ended with: $(tail -n 40 "$work/log")"
  # Maven may put a colour code straight before the word.
  sed $'s/\e\\[[0-9;]*m//g' "$work/log" | grep -w cup || fail "$* found no cup: $(tail -n 40 "$work/log")"
}

maven-java() {
  finds_the_cup mvn -B -q compile exec:java -Dexec.args="$photo"
  local jdks=(/usr/lib/jvm/*-25-*)
  JAVA_HOME=${JAVA_25_HOME:-${jdks[0]}} finds_the_cup mvn -B -q compile exec:java -Dexec.args="$photo"
  if grep 'WARNING.*mxnet' "$work/log"; then fail "JDK 25 warns about remx"; fi
}

sbt-scala2() { finds_the_cup sbt -batch -Dsbt.server.autostart=false "run $photo"; }

sbt-scala3() { sbt-scala2; }

pyspark() {
  pip install --quiet --no-deps --target packages "$wheel"
  PYTHONPATH=$PWD/packages finds_the_cup spark-submit "${spark_flags[@]}" detect.py "$photo"
}

spring-service() {
  mvn -B -q package
  finds_the_cup python3 load_test.py "$photo" --seconds 10 --detection.size=320 --detection.batch=2
}

spark-job() {
  mvn -B -q package
  mkdir -p photos/more
  for name in a b c "more/d e"; do cp "$photo" "photos/$name.png"; done
  head -c 100 "$photo" > photos/cut.png
  touch photos/empty.png
  local job=(spark-submit "${spark_flags[@]}" "${remx_flags[@]}" --conf spark.photos.perCommit=2
    target/detect-photos.jar photos out)

  "${job[@]}" > first.log 2>&1 &
  local pid=$!
  until [ -e out/checkpoint/commits/0 ]; do
    kill -0 $pid || fail "the job ended early: $(tail -n 40 first.log)"
    sleep 0.1
  done
  kill -9 $pid
  wait $pid 2> /dev/null && fail "the job finished before it could be killed"
  "${job[@]}" > second.log 2>&1 || fail "the job did not resume: $(tail -n 40 second.log)"

  local query="SELECT count(*), count(DISTINCT path), count_if(status = 'failed' AND error IS NOT NULL),
    count_if(array_contains(detections.label, 'cup')) FROM parquet.\`$PWD/out/results\`"
  local counts
  counts=$(spark-sql "${spark_flags[@]}" -S -e "$query" 2> sql.log | tail -n 1 | xargs)
  [ "$counts" = "6 6 2 4" ] || fail "rows, photos, failures and cups are '$counts', not '6 6 2 4'"
}

[ $# -gt 0 ] || set -- maven-java sbt-scala2 sbt-scala3 spring-service pyspark spark-job
for example in "$@"; do
  echo "== $example"
  cd "$work/$example"
  "$example"
done
echo "All examples ran."
