# The PySpark package, which docs/spark.md describes.

WHEEL = target/wheel/remx-$(VERSION)-py3-none-any.whl
WHEEL_TOOLS := target/python/tools
SPARK_ENVIRONMENTS := $(addprefix target/python/spark-,3.5.10 4.3.0)
PYSPARK_TYPES := $(LINTERS)/../pyspark-types

.PHONY: spark-jars wheel python-test

spark-jars: engine
	$(MVN) -q -Dmaven.test.skip -pl spark -am package
	$(MVN) -q -Dmaven.test.skip -Pscala-2.12 -pl spark -am package

# It packs the jars as they are: after `make release`, with the engines of all platforms.
wheel: $(WHEEL_TOOLS)
	$(WHEEL_TOOLS)/bin/pip wheel --quiet --no-deps --wheel-dir $(dir $(WHEEL)) ./python

python-test: spark-jars wheel $(SPARK_ENVIRONMENTS)
	set -e; for environment in $(SPARK_ENVIRONMENTS); do bash python/tests/run.sh $(WHEEL) $$environment; done

lint: $(PYSPARK_TYPES)

# The client has PySpark's annotations without its jars.
$(PYSPARK_TYPES): $(LINTERS)
	$(LINTERS)/pip install --quiet --no-deps pyspark-client==4.3.0 && touch $@

$(WHEEL_TOOLS):
	$(PYTHON) -m venv $@

target/python/spark-%: python/tests/requirements.txt
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet --requirement $< \
		"pyspark[connect]==$*" && touch $@ || { rm -rf $@; false; }
