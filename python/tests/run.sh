#!/bin/bash
# Installs the wheel in a fresh environment outside the checkout, and tests it there.
# Usage: run.sh WHEEL ENVIRONMENT [TEST_FILE...], where ENVIRONMENT lends PySpark and the tests' other packages.
set -euo pipefail

tests=$(cd "$(dirname "$0")" && pwd)
wheel=$(realpath "$1")
lender=$(realpath "$2")/bin/python
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The space is one that Spark must take in the jars' paths.
python="$work/fresh environment/bin/python"
"$lender" -m venv --without-pip "$work/fresh environment"
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$lender" -c "$packages" > "$("$python" -c "$packages")/lender.pth"
"$python" -m pip install --quiet --disable-pip-version-check --no-index "$wheel"

unset SPARK_HOME SPARK_CONF_DIR SPARK_REMOTE MASTER PYSPARK_SUBMIT_ARGS
export SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=$lender PYTHONDONTWRITEBYTECODE=1

# A process has one JVM, so each file gets its own.
[ $# -gt 0 ] || set -- "$tests"/test_*.py
for file in "$@"; do
  "$python" -m pytest --quiet -p no:cacheprovider -W ignore::DeprecationWarning:pyspark.ml.image \
    --basetemp "$work/files" "$tests/$(basename "$file")"
done
