# Each target first installs what it needs. docs/install.md lists what that is.
PYTHON ?= python3
BUILD ?= build
JOBS ?= $(shell nproc)
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= $$(command -v clang-tidy-22 || echo clang-tidy)
OLDEST ?= .venv-oldest

LINT_VENV := $(BUILD)/lint-venv
CXX_FILES = $(shell find src minimizer tests -name '*.cpp' -o -name '*.hpp')
PYTEST := .venv/bin/python -m pytest --numprocesses 3 --dist loadfile -rs
PIP_INSTALL := -m pip install --disable-pip-version-check

.PHONY: build build-tests demo test test-oldest bench gauntlet venv oldest-torch lint lint-format lint-python lint-cpp format clean
.PHONY: configure build-packages python-packages lint-packages

build: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target torchtriage

build-tests: build
	cmake --build $(BUILD) --parallel $(JOBS)

# Status 1 means that the sample's bug was found, which is what the demo is for.
demo: build venv
	@out=$$(mktemp -d $(BUILD)/demo-XXXXXX)/out; \
	set -- $(BUILD)/bin/torchtriage run --out $$out -- .venv/bin/python samples/inductor_error.py; \
	echo "$$*"; "$$@"; .venv/bin/python scripts/check_demo.py $$? $$out

# The unit tests and those on the oldest PyTorch each leave a core idle, so they run side by side.
test: build-tests venv oldest-torch
	@ctest --test-dir $(BUILD) --output-on-failure --no-tests=error & unit=$$!; \
	$(MAKE) --no-print-directory test-oldest; oldest=$$?; wait $$unit && exit $$oldest
	$(PYTEST) $(PYTEST_FLAGS) tests/e2e tests/gpu

# Inductor finds the headers of a conda environment through CONDA_PREFIX.
test-oldest: build venv oldest-torch
	TORCHTRIAGE_TEST_PYTHON=$(abspath $(OLDEST))/bin/python \
	  $(if $(wildcard $(OLDEST)/conda-meta),CONDA_PREFIX=$(abspath $(OLDEST))) $(PYTEST) -m oldest tests/e2e

# Nothing else should run meanwhile. docs/performance.md describes BENCH_FLAGS.
bench: build venv
	cmake --build $(BUILD) --target search_bench
	$(BUILD)/bin/search_bench
	TORCHTRIAGE=$(abspath $(BUILD))/bin/torchtriage .venv/bin/python tests/bench/compare.py $(BENCH_FLAGS)

# docs/gauntlet.md describes it.
SEED ?= 0
COUNT ?= 40
gauntlet: build venv
	.venv/bin/python $(PIP_INSTALL) --quiet -r requirements-torch.txt -r requirements-bench.txt
	TORCHTRIAGE=$(abspath $(BUILD))/bin/torchtriage .venv/bin/python tests/bench/gauntlet/run.py \
	  --seed $(SEED) --count $(COUNT) $(GAUNTLET_FLAGS)

venv: .venv/installed

oldest-torch: $(OLDEST)/installed

lint: lint-format lint-python lint-cpp

lint-format: $(LINT_VENV)/installed
	@$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	$(LINT_VENV)/bin/ruff format --check

lint-python: $(LINT_VENV)/installed
	$(LINT_VENV)/bin/ruff check
	$(LINT_VENV)/bin/mypy

# clang-tidy cannot read GCC's precompiled headers, so the clang beside it makes its own. They save a third of its time.
# It reads the code with fmt 11 where .ci/run has installed that, so that both ends of the range are compiled.
lint-cpp: build-packages lint-packages
	@fmt_DIR=$(abspath $(BUILD))/tools/lib/cmake/fmt cmake -S . -B $(BUILD)/clang -G Ninja -DCMAKE_CXX_COMPILER=$$(dirname $$(realpath $(CLANG_TIDY)))/clang++ >/dev/null
	@cmake --build $(BUILD)/clang --parallel $(JOBS) --target headers-Og headers-O1 headers-O2 test_headers >/dev/null
	@echo clang-tidy
	@printf '%s\n' $(filter %.cpp,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) $(CLANG_TIDY) -p $(BUILD)/clang --quiet

format: $(LINT_VENV)/installed
	@$(CLANG_FORMAT) -i $(CXX_FILES)
	$(LINT_VENV)/bin/ruff check --select I --fix --quiet
	$(LINT_VENV)/bin/ruff format

clean:
	rm -rf $(BUILD)

build-packages python-packages lint-packages: %-packages:
	@scripts/install-packages $*

configure: $(BUILD)/build.ninja

$(BUILD)/build.ninja: | build-packages
	cmake -S . -B $(BUILD) -G Ninja -DCMAKE_BUILD_TYPE=Release

.venv/installed: requirements-torch.txt | python-packages
	@echo "Installing PyTorch into .venv. This is done once, and takes about 6 GB."
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP_INSTALL) $(if $(CI),--quiet) -r $<
	cp tests/quick_exit.pth .venv/lib/python3.*/site-packages
	touch $@

$(OLDEST)/installed: scripts/install-oldest-torch | python-packages
	PYTHON=$(PYTHON) $< $(OLDEST)
	touch $@

$(LINT_VENV)/installed: requirements-lint.txt | lint-packages
	$(PYTHON) -m venv $(LINT_VENV)
	$(LINT_VENV)/bin/python $(PIP_INSTALL) --quiet -r $<
	touch $@
