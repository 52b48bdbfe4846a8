# ONNX's node tests, and real models with ONNX Runtime's outputs. The scripts that make them lie beside the checkout.

ONNX_SCRIPTS := $(wildcard $(SHARED)/onnx)
ONNX := $(CURDIR)/target/onnx
ONNX_NODES ?= $(if $(ONNX_SCRIPTS),$(ONNX)/nodes)
ONNX_CASES ?= $(if $(ONNX_SCRIPTS),$(ONNX)/cases)

test slow-engine-test gpu-test: export REMX_ONNX_NODES = $(ONNX_NODES)
test slow-engine-test gpu-test: $(ONNX_NODES)
slow-jvm-test slow-engine-test: export REMX_ONNX_CASES = $(ONNX_CASES)
slow-jvm-test slow-engine-test: $(ONNX_CASES)

$(ONNX)/nodes:
	$(PYTHON) -m venv $(ONNX)/reader
	$(ONNX)/reader/bin/pip install --quiet --constraint $(ONNX_SCRIPTS)/requirements.txt onnx safetensors
	$(ONNX)/reader/bin/python -B $(ONNX_SCRIPTS)/node_tests.py $@.partial && mv $@.partial $@

$(ONNX)/cases: | $(ONNX)/exporters
	$(ONNX)/exporters/bin/python -B $(ONNX_SCRIPTS)/export.py $@.partial && mv $@.partial $@

# PyPI's PyTorch would bring gigabytes of CUDA libraries, and so would these packages' dependencies.
$(ONNX)/exporters:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge python=3.11 pip pytorch-cpu=2.13 torchvision
	$@/bin/pip install --quiet --requirement $(ONNX_SCRIPTS)/requirements.txt && $@/bin/pip install --quiet --no-deps \
		ultralytics==8.4.190 nudenet==3.4.2 rapidocr-onnxruntime==1.4.4 silero-vad==6.2.0 || { rm -rf $@; false; }
