# Runs what is built for other systems and processors, on Debian for x86-64. docs/releasing.md says what it needs.

PLATFORMS := $(CURDIR)/target/platforms
ARM_ROOT := $(PLATFORMS)/arm64
WINDOWS_JDK := $(PLATFORMS)/windows-jdk
WINE := WINEPREFIX=$(PLATFORMS)/wine WINEDEBUG=-all
ARM_TARGET := aarch64-unknown-linux-gnu
JVM_TESTS := $(MVN) -pl cli -am verify
# qemu is slow, and starts no child JVM.
ARM_SUITES := NDArraySuite,RecordedCallsSuite,ResourceScopeSuite,DetectorSuite,HubClassifierSuite

.PHONY: emulated-test platform-test windows-test arm-test musl-test

# Nehalem is the last Intel server processor without AVX.
emulated-test: export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER = qemu-x86_64 -cpu Nehalem
emulated-test: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER = qemu-aarch64 -cpu cortex-a72 -L $(ARM_ROOT)
emulated-test: $(RELEASE_TOOLS) $(ARM_ROOT).unpacked
	cargo test --release --locked --lib --test engine
	[ -d "$$(rustc --print target-libdir --target $(ARM_TARGET))" ] || rustup target add $(ARM_TARGET)
	$(WITH_RELEASE_TOOLS) cargo-zigbuild test --release --locked --lib --test engine --target $(ARM_TARGET).$(GLIBC)

platform-test: musl-test windows-test arm-test

# No JVM for musl can be had from Debian or conda-forge, so its loader only resolves every symbol. The engine's
# tests hold a musl of their own.
musl-test: release-libraries $(PLATFORMS)/amd64.unpacked $(ARM_ROOT).unpacked
	$(PLATFORMS)/amd64/lib/ld-musl-x86_64.so.1 --list target/libraries/linux-musl-x86_64/libremx.so
	qemu-aarch64 $(ARM_ROOT)/lib/ld-musl-aarch64.so.1 --list target/libraries/linux-musl-aarch64/libremx.so
	$(WITH_RELEASE_TOOLS) cargo-zigbuild test --release --locked --test engine --target x86_64-unknown-linux-musl

windows-test: release-libraries $(WINDOWS_JDK) $(PLATFORMS)/wine
	$(WINE) WINDOWS_JDK=$(WINDOWS_JDK) $(JVM_TESTS) -Pwine -Djvm=$(CURDIR)/tests/platforms/windows/bin/java

arm-test: release-libraries $(ARM_ROOT).unpacked
	ARM_ROOT=$(ARM_ROOT) $(JVM_TESTS) -Djvm=$(CURDIR)/tests/platforms/arm/bin/java -Dtest=$(ARM_SUITES)

$(PLATFORMS)/%.unpacked:
	sh scripts/unpack-debian.sh $(basename $@) $* musl $(if $(filter arm64,$*),default-jre-headless) && touch $@

$(WINDOWS_JDK):
	micromamba create --quiet --yes --prefix $@ --platform win-64 --channel conda-forge openjdk=17

$(PLATFORMS)/wine: | $(RELEASE_TOOLS)
	mkdir -p $(@D) && $(WINE) wineboot --init && $(RELEASE_TOOLS)/python -m ziglang cc -target x86_64-windows-gnu -shared \
	  -o $@/drive_c/windows/system32/bcryptprimitives.dll tests/platforms/windows/bcryptprimitives.c -ladvapi32 \
	  || { rm -rf $@; false; }
