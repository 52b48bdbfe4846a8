# The checks of the GPU path, which docs/gpu.md describes.

GPU_CHECK := target/release/examples/gpu-check
GPU_KIT := target/gpu/remx-gpu-kit
MAX_GPU_KIT_BYTES := 40000000
PACK_GPU_KIT := sh scripts/pack-gpu-kit.sh $(GPU_KIT) $(CLI) $(GPU_CHECK) \
  scala-package/cli/target/test-classes scala-package/infer/target/test-classes
NVRTC := target/gpu/nvrtc
NVIDIA_LIBRARIES := target/gpu/libraries
EMULATOR := $(CURDIR)/target/gpu/emulator
EMULATOR_SOURCES := $(CURDIR)/tests/gpu/emulator
EMULATOR_CXX := $(CXX) -std=c++17 -shared -fPIC -Wall -Wextra -Werror -Wno-unknown-pragmas
# A misaligned pack ends the process, as it would end a device's work.
KERNEL_FLAGS := -O1 -ffp-contract=off -fvisibility=hidden -fsanitize=alignment -fsanitize-undefined-trap-on-error
# Under these names the loader prefers the emulator to a real driver.
EMULATED := LD_LIBRARY_PATH="$(EMULATOR)" REMX_CUDA_CACHE="$(EMULATOR)/cache"

.PHONY: gpu-check gpu-check-binary gpu-kit gpu-kit-folder gpu-kit-test gpu-test cudnn-test

gpu-check: gpu-kit-folder
	$(PYTHON) $(GPU_KIT)/check.py --report target/gpu-report.txt $(GPU_CHECK_FLAGS) || [ $$? = 77 ]

gpu-kit: gpu-kit-folder
	tar -C $(dir $(GPU_KIT)) -cJf $(GPU_KIT).tar.xz $(notdir $(GPU_KIT))
	[ $$(wc -c < $(GPU_KIT).tar.xz) -lt $(MAX_GPU_KIT_BYTES) ]

gpu-kit-folder: engine gpu-check-binary
	$(MVN) -q -DskipTests -pl cli -am package
	$(PACK_GPU_KIT)

gpu-check-binary:
	cargo build --release --locked --example gpu-check

ifeq ($(shell uname -s),Linux)
# Compiling and emulating take one core each.
gpu-test: gpu-check-binary $(NVRTC) target/gpu/emulator
	REMX_CUDA_PATH=$(NVRTC) $(GPU_CHECK) --compile & \
	$(EMULATED) $(GPU_CHECK) --quick; status=$$?; wait $$! && exit $$status
	$(EMULATED) cargo test --release --locked --test engine -- --ignored match_on_a_gpu
	$(EMULATED) cargo test --release --locked --test engine -- $(WITH_SHARED) on_a_gpu --skip match_on_a_gpu $(GPU_TEST_FLAGS)

cudnn-test: gpu-check-binary $(NVIDIA_LIBRARIES)
	REMX_CUDA_PATH=$(NVIDIA_LIBRARIES) $(GPU_CHECK) --rehearse

# It packs what `make test` has built.
gpu-kit-test:
	$(PACK_GPU_KIT)
	CUDA_VISIBLE_DEVICES= $(PYTHON) $(GPU_KIT)/check.py --report target/gpu/no-gpu.txt; [ $$? = 77 ]
	grep -q "NO GPU was found" target/gpu/no-gpu.txt
else
gpu-test cudnn-test gpu-kit-test:
	@echo "SKIPPED: the checks of the GPU path need Linux."
endif

$(NVRTC):
	$(PYTHON) -m venv $@-tools
	$@-tools/bin/pip install --quiet --target $@ nvidia-cuda-nvrtc-cu12==12.9.86

$(NVIDIA_LIBRARIES):
	$(PYTHON) -m venv $@-tools
	$@-tools/bin/pip install --quiet --no-deps --target $@ nvidia-cudnn-cu12==9.29.0.40 nvidia-cublas-cu12==12.9.3.13

target/gpu/emulator: $(wildcard tests/gpu/emulator/*) | $(NVRTC)
	rm -rf $@ $@.partial && mkdir -p $@.partial/modules
	cd $@.partial && set -e; \
	build() { name=$$1; shift; $(EMULATOR_CXX) -O3 -Wl,-soname,$$name -o $$name "$$@"; ln -s $$name $${name%.*}; }; \
	build libcuda.so.1 "$(EMULATOR_SOURCES)/driver.cpp" "$(EMULATOR_SOURCES)/values.cpp"; \
	build libcublasLt.so.12 "$(EMULATOR_SOURCES)/cublaslt.cpp" libcuda.so.1; \
	build libcudnn.so.9 "$(EMULATOR_SOURCES)/cudnn.cpp" libcuda.so.1; \
	for part in graph heuristic engines_precompiled engines_runtime_compiled; do \
	  build libcudnn_$$part.so.9 -x c++ /dev/null; \
	done; \
	build libnvrtc.so.12 "$(EMULATOR_SOURCES)/nvrtc.cpp" -DMODULES="\"$(EMULATOR)/modules\"" \
	  -DNVIDIA="\"$(CURDIR)/$(NVRTC)/nvidia/cuda_nvrtc/lib\"" \
	  -DCOMPILER="\"$(EMULATOR_CXX) $(KERNEL_FLAGS) -include '$(EMULATOR_SOURCES)/grid.h'\""
	mv $@.partial $@
