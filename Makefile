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

.PHONY: demo package engine generated test test-all lint format clean
.NOTPARALLEL:

demo: package
	java -jar $(CLI) detect examples/photos/coffee.png --out target/demo --overwrite

package: engine
	$(MVN) -q -Dmaven.test.skip -pl cli -am package

engine: generated
	sh scala-package/stage-native.sh target/release

generated:
	cargo build --release --locked
	target/release/codegen target/jvm/sources

test: engine
	cargo test --release --locked -- $(WITH_SHARED) --skip on_a_gpu --skip large_graphs --skip real_models
	$(MAKE) gpu-test GPU_TEST_FLAGS="--skip large --skip checkpoints --skip recorded_calls"
	$(MVN) verify
	$(MAKE) gpu-kit-test

test-all: export REMX_GRAPHS = $(GRAPHS)
test-all: export REMX_PYTHON = $(CURDIR)/$(PEERS)/python
test-all: engine $(PEERS) $(GRAPHS)
	cargo test --release --locked -- $(WITH_SHARED) --skip on_a_gpu
	$(MAKE) gpu-test
	$(MVN) -Pslow verify
	$(MVN) -Pslow -Pscala-2.12 verify
	$(MAKE) python-test examples-test emulated-test size-check gpu-kit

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

include scripts/gpu.mk scripts/onnx.mk scripts/bench.mk scripts/release.mk scripts/python.mk
