# Publishing, and the checks of what is published. docs/releasing.md says what each target needs.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE_TOOLS := target/release-tools/bin
WITH_RELEASE_TOOLS := PATH="$(CURDIR)/$(RELEASE_TOOLS):$$PATH"
RELEASE_TARGETS ?= $(foreach system,unknown-linux-gnu unknown-linux-musl apple-darwin,x86_64-$(system) aarch64-$(system)) \
  x86_64-pc-windows-gnu
GLIBC := 2.17
# `make install` puts the command line in its bin and share.
PREFIX ?= $(HOME)/.local
MAX_PLATFORM_BYTES := 15000000
# The newest Spark, to show that jars built on the oldest still run there.
PYSPARK := target/python/spark-4.3.0
SBT := target/sbt
XZ_VERSION := $(shell sed -n '/>xz</{n;s/[^0-9.]//gp;}' scala-package/core/common.xml)
XZ := target/xz/xz-$(XZ_VERSION).jar

.PHONY: install release release-libraries install-jars install-launcher
.PHONY: platform-jars size-check compatibility-check examples-test

install: engine install-jars
	$(MAKE) install-launcher

install-launcher:
	mkdir -p "$(PREFIX)/bin" "$(PREFIX)/share/remx"
	install -m 644 $(CLI) "$(PREFIX)/share/remx/remx-cli.jar"
	install -m 755 scala-package/cli/src/main/sh/remx "$(PREFIX)/bin/remx"
	@echo "Installed $(PREFIX)/bin/remx"

release: release-libraries install-jars platform-jars wheel size-check

release-libraries: generated $(RELEASE_TOOLS) $(XZ)
	$(UNSTAGE)
	$(WITH_RELEASE_TOOLS) sh scripts/build-libraries.sh $(GLIBC) $(RELEASE_TARGETS)
	$(RELEASE_TOOLS)/python scripts/check_libraries.py --glibc $(GLIBC) $(STAGED)
	rm -rf target/libraries && cp -R $(STAGED) target/libraries
	java -cp $(XZ) scripts/PackLibraries.java $(STAGED)

# Other modules depend on these modules' test jars, which Maven packs with a warning if their folders are absent.
install-jars:
	mkdir -p $(foreach module,core infer,$(foreach build,target target-2.12,scala-package/$(module)/$(build)/test-classes))
	$(MVN) -Prelease -Dmaven.test.skip install
	$(MVN) -Prelease -Dmaven.test.skip -Pscala-2.12 -pl spark -am install

platform-jars:
	@set -e; for build in scala-package/core/target scala-package/core/target-2.12; do \
	  $(PYTHON) scripts/split_jar.py $$build/remx-core_*-$(VERSION).jar target/libraries $$build/platforms; \
	  for jar in $$build/platforms/*.jar; do \
	    platform=$${jar##*-$(VERSION)-}; \
	    $(MVN) -q --non-recursive install:install-file -Dfile=$(CURDIR)/$$jar -Dclassifier=$${platform%.jar} \
	      -DpomFile=$(CURDIR)/$$build/.flattened-pom.xml; \
	  done; \
	done

size-check: $(ONNXRUNTIME_JAR)
	@set -e; fits() { most=$$1; shift; bytes=$$(cat "$$@" | wc -c); \
	  echo "$$bytes bytes, of at most $$most: $$*"; [ $$bytes -le $$most ]; }; \
	cd scala-package; for build in target target-2.12; do \
	  fits $$(( $$(wc -c < ../$(ONNXRUNTIME_JAR)) / 2 )) core/$$build/*-$(VERSION).jar; \
	  fits $(MAX_PLATFORM_BYTES) $$(ls -S core/$$build/platforms/*.jar | head -n 1) infer/$$build/*-$(VERSION).jar; \
	done

compatibility-check:
	MAKE="$(MAKE)" sh scripts/check-compatibility.sh $(VERSION)

examples-test: engine install-jars wheel $(PYSPARK) $(SBT)
	PATH="$(CURDIR)/$(PYSPARK)/bin:$(CURDIR)/$(SBT)/bin:$$PATH" bash scripts/test-examples.sh $(VERSION)

$(RELEASE_TOOLS): scripts/release-tools.txt
	$(PYTHON) -m venv $(@D) && $@/pip install --quiet --requirement $< && touch $@

$(SBT):
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge --no-deps sbt=1.12.6

$(XZ):
	$(MVN) -q --non-recursive dependency:copy -DoutputDirectory=$(CURDIR)/$(@D) -Dartifact=org.tukaani:xz:$(XZ_VERSION)
