# `make demo` and `make test` need only Python, a C++ compiler and make.

# TFX 1.21, which Python 3.12 and 3.13 get, needs glibc 2.39. Older systems take Python 3.10 or 3.11, and TFX 1.16.
OLD_GLIBC := $(shell getconf GNU_LIBC_VERSION 2>/dev/null | awk '{ split($$2, v, "."); if (v[2] < 39) print "yes" }')
PYTHON ?= $(if $(OLD_GLIBC),>=3.10$(COMMA)<3.12,>=3.10$(COMMA)<3.14)
COMMA := ,
EXTRAS ?=
# Emptying this saves minutes in an environment that runs only once.
BYTECODE ?= --compile-bytecode
UV := $(or $(shell command -v uv 2>/dev/null),$(CURDIR)/.tools/bin/uv)
BIN := .venv/bin
# The tests of one file share their pipeline runs, so each file stays with one worker.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
VERSION_OF := -c 'import sys; print("%d.%d" % sys.version_info[:2])'
READY := .venv/.ready$(if $(EXTRAS),-$(subst $(COMMA),-,$(EXTRAS)))

.PHONY: setup install demo test test-full test-deployment lint docs site surface bench constraints clean

setup: $(READY)

$(CURDIR)/.tools/bin/uv:
	@echo "Installing uv into .tools"
	@python3 -m pip install --quiet --target .tools uv 2>/dev/null || (python3 -m venv .tools && .tools/bin/pip install --quiet uv)

$(READY): pyproject.toml $(wildcard constraints/*.txt) | $(UV)
	@echo "Installing Rowmill into .venv, which takes a minute or two"
	@test -x $(BIN)/python || $(UV) venv --quiet --python '$(PYTHON)' .venv
	@$(UV) pip install --quiet $(BYTECODE) --python $(BIN)/python --editable '.[dev$(if $(EXTRAS),$(COMMA)$(EXTRAS))]' \
		--constraints constraints/python$$($(BIN)/python $(VERSION_OF)).txt
	@$(BIN)/python -m compileall -q pipeline components
	@$(BIN)/python -m rowmill.pipeline.warm_up
	@touch $@

# The `rowmill` command, in an environment of its own that does not need this folder.
install: | $(UV)
	@rm -rf build/lib
	version=$$($(UV) run --quiet --no-project --python '$(PYTHON)' python $(VERSION_OF)) && \
		$(UV) tool install --quiet --reinstall-package rowmill $(BYTECODE) --python $$version \
			--constraints constraints/python$$version.txt '.$(if $(EXTRAS),[$(EXTRAS)])'
	@"$$($(UV) tool dir)/rowmill/bin/python" -m rowmill.pipeline.warm_up
	@echo "Installed $$($(UV) tool dir --bin)/rowmill. If that folder is not on your PATH, run: $(UV) tool update-shell"

demo: setup
	$(BIN)/rowmill run configs/penguins.yaml

test: setup
	$(PYTEST) -m 'not slow'

test-full: setup
	$(PYTEST)
	PACKAGES=mariadb-server .ci/debian13 make test test-deployment

# The slow tests that the current TFX must pass too, as the images have it.
test-deployment: setup
	$(PYTEST) tests/end_to_end/test_kubeflow.py tests/end_to_end/test_installs.py -m ci

# mypy and import-linter need the two folders under their installed names.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/typed/rowmill && ln -sfn ../../../pipeline ../../../components build/typed/rowmill/
	MYPYPATH=build/typed $(BIN)/mypy -p rowmill.pipeline -p rowmill.components
	PYTHONPATH=build/typed $(BIN)/lint-imports --cache-dir build/imports

docs: setup
	$(BIN)/python docs/generate.py

site: setup
	$(BIN)/mkdocs build

surface: setup
	PYTHONPATH=tests $(BIN)/python tests/release/surface.py

build/peers/.ready: benchmarks/peers.txt | setup
	$(UV) venv --quiet --allow-existing --python $(BIN)/python build/peers
	$(UV) pip install --quiet --python build/peers/bin/python --requirements benchmarks/peers.txt
	@touch $@

bench: setup build/peers/.ready
	$(BIN)/python -m benchmarks.run $(BENCH)

constraints: | $(UV)
	for stack in 3.10:35 3.11:35 3.12:39 3.13:39; do \
		$(UV) pip compile --quiet --no-annotate --no-header pyproject.toml --extra dev --extra aws --extra gpu --python-version $${stack%:*} \
			--python-platform x86_64-manylinux_2_$${stack#*:} --output-file constraints/python$${stack%:*}.txt || exit 1; \
	done

# Also drops the compiled kernels.
clean:
	rm -rf build .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find pipeline components -name __pycache__ -prune -exec rm -rf {} +
