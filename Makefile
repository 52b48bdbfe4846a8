# `make demo` needs Rust, a JDK and Maven. Tests, linters and benchmarks also need Python 3.11 and a C++ compiler.

MVN := mvn -B -ntp -f scala-package/pom.xml
CLI := scala-package/cli/target/remx-cli.jar
PYTHON ?= python3
LINTERS := target/linters/bin
PEERS := target/peers/bin
# Reference data that lies beside the checkout, if it does.
SHARED := ../shared
# The Rust tests that need it are marked as ignored.
WITH_SHARED := $(if $(wildcard $(SHARED)),--include-ignored)
GRAPHS ?= $(if $(wildcard $(SHARED)/checkpoints/graphs),$(CURDIR)/target/graphs)
STAGED := target/jvm/resources/org/apache/mxnet/native
# Maven never removes a resource that it has copied, such as the libraries of an earlier build.
UNSTAGE := rm -rf $(STAGED) scala-package/core/target*/classes/org/apache/mxnet/native
GPU_EMULATOR := $(if $(filter Linux,$(shell uname -s)),target/gpu/emulator)

export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: demo package engine generated test test-all slow-jvm-test slow-engine-test lint format clean
.NOTPARALLEL:

demo: package
	java -jar $(CLI) detect examples/photos/coffee.png --out target/demo --overwrite

package: engine
	$(MVN) -q -Dmaven.test.skip -pl cli -am package

engine: generated
	$(UNSTAGE)
	sh scala-package/stage-native.sh target/release

generated:
	cargo build --release --locked
	target/release/codegen target/jvm/sources

test: engine
	cargo test --release --locked -- $(WITH_SHARED) --skip on_a_gpu --skip large_graphs --skip real_models
	$(MAKE) gpu-test GPU_TEST_FLAGS="--skip large --skip checkpoints --skip recorded_calls"
	$(MVN) verify
	$(MAKE) gpu-kit-test

# Each part also runs alone. `make --keep-going test-all` goes on after one that fails.
test-all: slow-jvm-test python-test examples-test slow-engine-test gpu-test cudnn-test emulated-test gpu-kit

slow-jvm-test slow-engine-test gpu-test: export REMX_GRAPHS = $(GRAPHS)
slow-jvm-test: export REMX_PYTHON = $(CURDIR)/$(PEERS)/python
slow-jvm-test: engine $(PEERS) $(GRAPHS) $(GPU_EMULATOR)
	$(MVN) -Pslow verify
	$(MVN) -Pscala-2.12 verify

slow-engine-test: $(GRAPHS)
	cargo test --release --locked -- $(WITH_SHARED) --skip on_a_gpu

lint: generated $(LINTERS)
	cargo fmt --check
	cargo clippy --release --locked --all-targets --all-features -- --deny warnings
	target/release/codegen --table | diff docs/operators.md -
	$(MVN) -q spotless:check
	$(LINTERS)/ruff check .
	$(LINTERS)/ruff format --check .
	$(LINTERS)/mypy $$(git ls-files '*.py')

format: $(LINTERS)
	cargo fmt
	$(MVN) -q spotless:apply
	$(LINTERS)/ruff format .

clean:
	rm -rf target scala-package/target* scala-package/*/target*

$(LINTERS): .ci/linters.txt
	$(PYTHON) -m venv $(@D) && $@/pip install --quiet --requirement $< && touch $@

$(PEERS): benches/peers/requirements.txt
	$(PYTHON) -m venv $(@D) && $@/pip install --quiet --requirement $< && touch $@

$(CURDIR)/target/graphs: | $(PEERS)
	$(PEERS)/python $(SHARED)/checkpoints/materialize.py $@.partial && mv $@.partial $@

include scripts/gpu.mk scripts/onnx.mk scripts/bench.mk scripts/release.mk scripts/python.mk scripts/platforms.mk
