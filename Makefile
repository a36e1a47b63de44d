PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml CMakeLists.txt $(wildcard native/*/*) \
	$(shell find src/opscope/_binding -type f)
CXX_FILES = $(shell find native src tests benchmarks scripts -name '*.c' -o -name '*.cc' -o -name '*.h')
REPORT := src/opscope/_report

export ORT_DISABLE_TELEMETRY := 1
export DENO_NO_UPDATE_CHECK := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help install tools demo test test-firefox test-gpu test-spark test-sanitizers check-kubernetes node-cases lint format schema bench bench-import matrix soak fuzz dist check-dist clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' Makefile

install: .venv/built ## Build opscope into .venv, with both runtimes

tools: install .venv/tools ## Add what the tests, the linters and the benchmarks need

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet --group build onnxruntime ai-edge-litert
	touch $@

.venv/built: .venv/ready $(SOURCES)
	$(BIN)/pip install --quiet --no-build-isolation --config-settings build-dir=build/native -e .
	touch $@

.venv/tools: .venv/ready
	$(BIN)/pip install --quiet --group test --group lint --group models --group matrix \
		--group programs --group service --group tensorrt --group tflite-micro \
		--group viewers --group examples --group report --group freezing --group shipping --group tracing onnx
	touch $@

demo: install ## Profile a real ONNX model and a real TFLite model
	$(BIN)/python scripts/fetch_models.py magika face_detection
	$(BIN)/python examples/profile_model.py build/models/magika.onnx build/magika.json
	$(BIN)/python examples/profile_model.py build/models/face_detection.tflite build/face_detection.json
	$(BIN)/opscope summary --brief build/magika.json
	$(BIN)/opscope summary --brief build/face_detection.json

test: tools ## Run the tests; those that need a real model or another's program skip if it cannot be fetched
	-$(BIN)/python scripts/fetch_models.py magika face_detection ocr_detect ocr_turn ocr_read minilm
	-test -d build/second-onnxruntime || $(BIN)/pip install --quiet --no-deps \
		--target build/second-onnxruntime 'onnxruntime==1.19.*'
	-test -d build/tensorrt-10 || $(BIN)/pip install --quiet --no-deps \
		--target build/tensorrt-10 'tensorrt-cu12-bindings==10.8.*'
	-test -d build/tensorrt-11 || $(BIN)/pip install --quiet --no-deps \
		--target build/tensorrt-11 'tensorrt-cu13-bindings==11.*'
	-scripts/fetch_prometheus.sh
	-scripts/fetch_viewers.sh
	-scripts/fetch_seaweedfs.sh
	$(BIN)/pytest $(ARGS)

test-firefox: tools ## Run the tests of the report in Firefox, which must be on PATH
	@# Later versions of Playwright send a command that Firefox 153 does not have.
	test -d build/firefox-playwright || $(BIN)/pip install --quiet \
		--target build/firefox-playwright 'playwright==1.60.*'
	PYTHONPATH=build/firefox-playwright TEST_BROWSER=firefox $(BIN)/pytest tests/report $(ARGS)

test-gpu: tools ## Run the tests and the benchmark that need an NVIDIA GPU; fails without one
	$(BIN)/python scripts/fetch_models.py minilm
	$(BIN)/pytest -m gpu tests/session tests/backends/tensorrt/test_on_gpu.py
	$(BIN)/python -m benchmarks tensorrt

check-kubernetes: tools ## Put the Kubernetes example before a real API server; needs micromamba
	test -d build/kubernetes || micromamba create --quiet --yes --prefix $(CURDIR)/build/kubernetes \
		--channel conda-forge kubernetes-server kubernetes-client etcd prometheus
	$(BIN)/pytest tests/deploy/check_kubernetes.py $(ARGS)

test-spark: tools ## Run the SQL of docs/fleet.md on Spark; needs Java 17 or later
	$(BIN)/pip install --quiet --group spark
	$(BIN)/pytest -m spark tests/ship $(ARGS)

test-sanitizers: tools ## Run the embedded recorder under ASan, UBSan and TSan; its builds take minutes
	$(BIN)/pytest -m sanitizers tests/embedded $(ARGS)

node-cases: tools ## Compare with stock ONNX Runtime on every node test of the onnx package
	$(BIN)/python -m tests.backends.onnxruntime.node_cases

lint: tools ## Lint everything, and type-check the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/deno lint --rules-include=no-undef $(REPORT)/scripts
	$(BIN)/deno fmt --line-width 100 --check $(REPORT)/scripts $(REPORT)/styles
	$(BIN)/mypy

format: .venv/tools ## Format everything
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/deno fmt --line-width 100 $(REPORT)/scripts $(REPORT)/styles

schema: install ## Write the saved file's JSON Schema again, after a column was added
	$(BIN)/python -m scripts.make_schema

bench: tools ## Measure the overhead, or ARGS=quick for the headline in 5 minutes; run nothing else meanwhile
	$(BIN)/python scripts/fetch_models.py magika face_detection hand_landmark minilm ocr_detect ocr_read ocr_turn
	$(BIN)/python -m benchmarks $(ARGS)

bench-import: tools ## Measure the time and memory to read a 500 MB profile of ONNX Runtime's
	$(BIN)/python -m scripts.measure_import

matrix: tools ## Run the tests on many builds of the runtimes; ARGS=--help says more
	-$(BIN)/python scripts/fetch_models.py face_detection
	$(BIN)/python -m scripts.matrix $(ARGS)

soak: tools ## Run both runtimes for 20 minutes, or ARGS="--seconds N": exact counts, flat memory
	$(BIN)/python -m tests.soak $(ARGS)

fuzz: tools ## Fuzz the readers; ARGS=--help says more. The native one needs clang
	$(BIN)/pip install --quiet --group fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

dist: .venv/ready ## Build the sdist and a manylinux wheel into dist/
	$(BIN)/pip install --quiet --group dist
	$(BIN)/python -m scripts.dist.build

check-dist: tools dist ## Install from the wheel, the sdist and git, and record two models and a C program with each
	$(BIN)/python scripts/fetch_models.py magika face_detection
	$(BIN)/python -m scripts.dist.check $(ARGS)

clean: ## Remove all that was built or fetched
	rm -rf .venv build dist
