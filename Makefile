PYTHON ?= python3
VENV := $(CURDIR)/.venv
PIP := "$(VENV)/bin/python" -m pip --quiet --disable-pip-version-check
JOBS ?= auto
# In the order of their names, the files end with short ones, so no worker is left alone for long.
PYTEST := pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder
# The parts that are tested on a few commits each, without the command, torch or a server.
QUICK := $(addprefix tests/,apply check config git report source verdict)
WITH_NEWEST_GIT := tests/git $(addprefix tests/pick/test_,messages.py picking.py pushing.py)

export PATH := $(VENV)/bin:$(VENV)/tools/bin:$(PATH)
ifeq ($(shell uname),Linux)
NPU := .venv/.npu
export BACKPORT_TORCH_NPU ?= $(VENV)/npu/torch_npu
endif

.PHONY: demo test quick test-device lint bench kernels tools bytecode

demo: .venv/.run $(NPU)
	backport demo

test test-device: export CCACHE_DIR ?= $(VENV)/cache/ccache
test test-device: export BACKPORT_OPS_CACHE ?= $(VENV)/cache/ops
test test-device: export TORCHINDUCTOR_CACHE_DIR ?= $(VENV)/cache/inductor
# Idle threads of torch would otherwise spin on the other workers' cores.
test: export OMP_WAIT_POLICY ?= passive

test: lint bytecode tools .venv/.wheels $(NPU)
	$(PYTEST) $(TESTS)
	$(if $(TESTS),,PATH="$(CURDIR)/.ci/newest-git:$$PATH" $(PYTEST) $(WITH_NEWEST_GIT))

quick: lint bytecode
	$(PYTEST) -m "not slow and not hypothesis" $(QUICK)

test-device: .venv/.dev
	pytest -m device

lint: .venv/.dev
	ruff check
	ruff format --check
	mypy
	lint-imports --no-cache

bench: .venv/.dev bytecode
	python -m benchmarks $(BENCH)

kernels: .venv/.run
	python -m backport_ops.build

# As pip does for an installed copy. Under PYTHONDONTWRITEBYTECODE, each command would compile anew.
bytecode: .venv/.run
	python -m compileall -q backport ops

tools: .venv/.run
	sh .ci/install-tools || { echo "The tests that need those tools will be skipped."; test -z "$$CI"; }

.venv/.run: requirements/run.txt pyproject.toml
	test -x "$(VENV)/bin/python" || $(PYTHON) -m venv "$(VENV)"
	$(PIP) install -r requirements/run.txt
	$(PIP) install --no-deps --no-build-isolation -e .
	touch $@

.venv/.dev: .venv/.run requirements/dev.txt
	$(PIP) install -r requirements/dev.txt
	touch $@

# The tests of installing take their packages from here, and so need no network.
.venv/.wheels: requirements/run.txt | .venv/.run
	rm -rf .venv/wheels
	$(PIP) wheel --wheel-dir .venv/wheels -r requirements/run.txt pip
	touch $@

# Kept apart: beside torch, torch_npu breaks `import torch` wherever CANN is absent.
.venv/.npu: requirements/npu.txt | .venv/.run
	$(PIP) install --no-deps --upgrade --target .venv/npu -r requirements/npu.txt \
	  || { echo "torch_npu did not install, so NPU code cannot be compiled."; test -z "$$CI"; }
	touch $@
