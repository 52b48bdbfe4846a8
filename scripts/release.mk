# Publishing, and the checks of what is published. docs/deployment.md says what each target needs.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE_TOOLS := target/release-tools/bin
PYSPARK := target/pyspark/bin
LINUX_TARGETS := x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
GLIBC := 2.17
ZIGBUILD := PATH="$(CURDIR)/$(RELEASE_TOOLS):$$PATH" cargo-zigbuild
# Where Debian's libc6-arm64-cross puts the C runtime.
AARCH64_ROOT ?= /usr/aarch64-linux-gnu
# `make install` puts the command line in its bin and share.
PREFIX ?= $(HOME)/.local
MAX_JAR_BYTES := 15000000
SPARK_BENCH ?= $(abspath $(SHARED)/checkpoints/trained/ssd_face_mask/model) 260 $(CURDIR)/examples/photos/coffee.png

.PHONY: install release release-libraries install-jars install-launcher linux-toolchain
.PHONY: size-check compatibility-check emulated-test examples-test spark-bench

install: engine install-jars
	$(MAKE) install-launcher

install-launcher:
	mkdir -p "$(PREFIX)/bin" "$(PREFIX)/share/remx"
	install -m 644 $(CLI) "$(PREFIX)/share/remx/remx-cli.jar"
	install -m 755 scala-package/cli/src/main/sh/remx "$(PREFIX)/bin/remx"
	@echo "Installed $(PREFIX)/bin/remx"

release: release-libraries install-jars size-check

# Maven never removes a resource that it has copied, such as the library of an earlier build.
install-jars:
	rm -rf scala-package/core/target*/classes/org/apache/mxnet/native
	$(MVN) -Prelease -Dmaven.test.skip install
	$(MVN) -Prelease -Dmaven.test.skip -Pscala-2.12 -pl spark -am install

release-libraries: generated linux-toolchain
	rm -rf target/jvm/resources/org/apache/mxnet/native
	set -e; for target in $(LINUX_TARGETS); do \
	  $(ZIGBUILD) zigbuild --release --locked --lib --target $$target.$(GLIBC); \
	  sh scripts/check-library.sh target/$$target/release/libremx.so $(GLIBC); \
	  sh scala-package/stage-native.sh target/$$target/release $$target; \
	done

size-check:
	@set -e; for build in target target-2.12; do \
	  jars=$$(ls scala-package/core/$$build/*-$(VERSION).jar scala-package/infer/$$build/*-$(VERSION).jar); \
	  bytes=$$(cat $$jars | wc -c); \
	  echo "core and infer in $$build: $$bytes bytes, of at most $(MAX_JAR_BYTES)"; \
	  [ $$bytes -le $(MAX_JAR_BYTES) ]; \
	done

compatibility-check:
	MAKE="$(MAKE)" sh scripts/check-compatibility.sh $(VERSION)

# Nehalem is the last Intel server processor without AVX.
emulated-test: export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER = qemu-x86_64 -cpu Nehalem
emulated-test: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER = qemu-aarch64 -cpu cortex-a72 -L $(AARCH64_ROOT)
emulated-test: linux-toolchain
	set -e; for target in $(LINUX_TARGETS); do \
	  $(ZIGBUILD) test --release --locked --lib --test engine --target $$target.$(GLIBC); \
	done

examples-test: install $(PYSPARK)
	PATH="$(CURDIR)/$(PYSPARK):$$PATH" bash scripts/test-examples.sh $(VERSION)

spark-bench: engine
	SPARK_LOCAL_IP=127.0.0.1 $(MVN) -q -Pspark-bench -DskipTests -pl spark -am package -Dbench.arguments="$(SPARK_BENCH)"

# A toolchain that does not come from rustup must have the targets already.
linux-toolchain: $(RELEASE_TOOLS)
	for target in $(LINUX_TARGETS); do \
	  [ -d "$$(rustc --print target-libdir --target $$target)" ] || rustup target add $$target || exit; \
	done

$(RELEASE_TOOLS):
	$(PYTHON) -m venv $(@D) && $@/pip install --quiet cargo-zigbuild==0.24.1 ziglang==0.17.1 || { rm -rf $(@D); false; }

# The newest Spark, to show that jars built on the oldest still run there.
$(PYSPARK):
	$(PYTHON) -m venv $(@D) && $@/pip install --quiet pyspark==4.3.0 numpy || { rm -rf $(@D); false; }
