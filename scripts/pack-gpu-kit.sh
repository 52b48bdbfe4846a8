#!/bin/sh
# pack-gpu-kit.sh KIT JAR ENGINE_CHECK CLI_TEST_CLASSES INFER_TEST_CLASSES
# Fills the folder KIT with all that the checks of a GPU need, beside NVIDIA's libraries and PyTorch.
set -eu
kit=$1 jar=$2 engine_check=$3 cli_tests=$4 infer_tests=$5
root=$(dirname "$0")/..
tools=${JAVA_HOME:+$JAVA_HOME/bin/}

rm -rf "$kit"
mkdir -p "$kit/classes/org/apache/mxnet/infer"
cp -r "$cli_tests/org/apache/mxnet/gpukit" "$kit/classes/org/apache/mxnet"
cp "$infer_tests"/org/apache/mxnet/infer/TestModels*.class "$kit/classes/org/apache/mxnet/infer"
"${tools}jar" --create --file "$kit/checks.jar" -C "$kit/classes" .
rm -r "$kit/classes"

cp "$jar" "$kit/remx-cli.jar"
cp "$engine_check" "$kit/gpu-check"
cp "$root"/tests/gpu/kit/*.py "$root/LICENSE" "$kit"
git -C "$root" describe --always --dirty > "$kit/VERSION" || echo "of unknown origin" > "$kit/VERSION"
"${tools}jlink" --add-modules java.base,java.desktop,java.net.http,jdk.management \
  --strip-debug --no-header-files --no-man-pages --output "$kit/runtime"
