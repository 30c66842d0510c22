PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCES := pyproject.toml Cargo.toml Cargo.lock rust_channel/Cargo.toml rust_channel/__init__.pyi \
	$(shell find rust_channel/src popa_tf cli -name '*.rs' -o -name '*.py' -o -name '*.npz')

.PHONY: install demo test lint bench packages lock

# The checks use the locked versions, so that a library's release cannot break them. Installs keep their ranges.
test lint bench packages: export PIP_CONSTRAINT := $(CURDIR)/requirements.lock

install: $(VENV)/installed

# Say so now if TensorFlow has no wheel here, and not after minutes of compiling.
SUPPORTED := import platform, sys; \
	sys.exit(sys.version_info[:2] != (3, 14) or (sys.platform, platform.machine()) == ("darwin", "x86_64"))

$(BIN)/maturin:
	@$(PYTHON) -c '$(SUPPORTED)' || { \
		echo "popa needs Python 3.14, and no Intel Mac. Choose a Python with: make PYTHON=python3.14" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --group build

# Everything runs against the built wheel, as users would have it.
$(VENV)/installed: $(SOURCES) | $(BIN)/maturin
	rm -rf dist
	$(BIN)/maturin build --release --locked --interpreter $(BIN)/python --out dist
	$(BIN)/python -m pip install --quiet --no-deps --force-reinstall dist/*.whl
	$(BIN)/python -m pip install --quiet dist/*.whl
	touch $@

# $(call extras,a,b) adds the extras a and b.
extras = $(BIN)/python -m pip install --quiet "$$(echo dist/*.whl)[$(1)]"
TEST_EXTRAS := test,envs,gis,onnx
LINT_EXTRAS := lint,envs
BENCH_EXTRAS := bench,envs,onnx

demo: install
	for preset in paper site; do \
		$(BIN)/popa train --preset $$preset --out runs/demo/$$preset \
			$$(test -e runs/demo/$$preset/config.toml && echo --resume) || exit; \
	done
	$(BIN)/popa compare runs/demo/paper runs/demo/site --out results/demo
	$(BIN)/popa compare --scenario umi --cells 21 --set load_mbps=17 \
		--scheme scheduled --scheme pretrained --scheme planner --out results/demo-traffic

test: install
	$(call extras,$(TEST_EXTRAS))
	cargo test --locked
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(call extras,$(LINT_EXTRAS))
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cd $(BIN) && ./python -m mypy.stubtest rust_channel --allowlist "$(CURDIR)/.ci/stubtest-allowlist"
	cargo fmt --check
	PYO3_PYTHON=$(BIN)/python cargo clippy --locked --all-targets --features python -- -D warnings

# The wheel and the source archive, in dist/. maturin leaves files out silently, so both are checked.
packages: install
	$(BIN)/maturin sdist --out dist
	$(BIN)/python .ci/check_packages.py dist/*.whl dist/*.tar.gz

bench: install
	$(call extras,$(BENCH_EXTRAS))
	$(BIN)/python benchmarks/speed.py

# Lock the latest version of every library that pyproject.toml allows.
lock: | $(BIN)/maturin
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --group build --universal --upgrade --no-annotate --quiet \
		--custom-compile-command "make lock" --output-file requirements.lock
