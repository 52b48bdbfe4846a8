# Benchmarks. docs/performance.md describes them.

ONNXRUNTIME_JAVA := 1.29.0
ONNXRUNTIME_JAR := target/bench/onnxruntime-$(ONNXRUNTIME_JAVA).jar
# CASES names folders, or reference models. Without the reference data, the default is MXNet's model zoo.
BENCH_ROOTS := $(GRAPHS) $(ONNX_CASES)
BENCH_NAMES := $(if $(CASES),$(strip $(foreach case,$(CASES),$(if $(wildcard $(case)),,$(case)))),all)
BENCH_ZOO := $(if $(strip $(CASES) $(BENCH_ROOTS)),,target/zoo)
TORCH := $(CURDIR)/target/torch
ULTRALYTICS := $(ONNX)/exporters/bin/python
SPARK_BENCH ?= $(abspath $(SHARED)/checkpoints/trained/ssd_face_mask/model) 260 $(CURDIR)/examples/photos/coffee.png

.PHONY: bench bench-training bench-arrays bench-kernels spark-bench

bench: $(if $(CASES),,bench-training) package $(PEERS) $(ONNXRUNTIME_JAR) $(BENCH_ZOO) $(if $(BENCH_NAMES),$(BENCH_ROOTS))
	$(PEERS)/python benches/peers/compare.py --remx $(CLI) --onnxruntime-jar $(ONNXRUNTIME_JAR) \
		$(addprefix --root ,$(BENCH_ROOTS)) $$(test -x $(ULTRALYTICS) && echo --ultralytics-python $(ULTRALYTICS)) \
		$(BENCH_FLAGS) $(CASES) $(addsuffix /*,$(BENCH_ZOO))

bench-training: package $(PEERS) $(TORCH)
	$(PEERS)/python benches/peers/training.py --torch-python $(TORCH)/bin/python $(TRAINING_FLAGS) $(CLI)

# PyPI's PyTorch would bring gigabytes of CUDA libraries.
$(TORCH):
	micromamba create --quiet --yes --prefix $@ --channel conda-forge python=3.11 pytorch-cpu=2.13

bench-arrays: engine $(PEERS)
	$(PEERS)/python benches/peers/arrays.py $(MVN) -q -Pbenchmarks -Dmaven.test.skip -pl benchmarks -am package

bench-kernels:
	cargo bench --features criterion --bench kernels

spark-bench: engine
	SPARK_LOCAL_IP=127.0.0.1 $(MVN) -q -Pspark-bench -DskipTests -pl spark -am package -Dbench.arguments="$(SPARK_BENCH)"

$(ONNXRUNTIME_JAR):
	$(MVN) -q --non-recursive dependency:copy -DoutputDirectory=$(CURDIR)/$(@D) \
		-Dartifact=com.microsoft.onnxruntime:onnxruntime:$(ONNXRUNTIME_JAVA)

target/zoo: benches/peers/zoo.py | $(PEERS)
	$(PEERS)/python $< $@ && touch $@
