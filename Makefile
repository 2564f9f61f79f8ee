PYTHON ?= python3
VENV := $(CURDIR)/.venv
PIP := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
JOBS ?= auto

export PATH := $(VENV)/bin:$(VENV)/tools/bin:$(PATH)
ifeq ($(shell uname),Linux)
NPU := .venv/.npu
export BACKPORT_TORCH_NPU ?= $(VENV)/npu/torch_npu
endif

.PHONY: demo test quick test-device lint bench kernels

demo: .venv/.run
	backport demo

test: lint $(NPU)
	pytest -n $(JOBS) --dist loadfile

quick: lint
	pytest -n $(JOBS) --dist loadfile -m "not slow"

test-device: .venv/.dev
	pytest -m device

lint: .venv/.dev
	ruff check
	ruff format --check
	mypy
	lint-imports --no-cache

bench: .venv/.dev
	python -m benchmarks $(BENCH)

kernels: .venv/.run
	python -m backport_ops.build

.venv/.run: requirements/run.txt pyproject.toml
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(PIP) -r requirements/run.txt
	$(PIP) --no-deps --no-build-isolation -e .
	touch $@

.venv/.dev: .venv/.run requirements/dev.txt
	$(PIP) -r requirements/dev.txt
	touch $@

# Kept apart: beside torch, torch_npu breaks `import torch` wherever CANN is absent.
.venv/.npu: .venv/.run requirements/npu.txt
	$(PIP) --no-deps --no-compile --upgrade --target $(VENV)/npu -r requirements/npu.txt \
	  || { echo "torch_npu did not install, so NPU code cannot be compiled."; test -z "$$CI"; }
	touch $@
