# Needs rustup, Python 3.11 or later, make, git, and compilers for C and C++.
# Everything else is installed on first use.

PYTHON ?= python3
VENV := .venv
SDIST := target/sdist

# The folder whose sources are compiled. Pass SOURCE=target/sdist to use the unpacked sdist.
SOURCE := .
# Each of the two needs a target folder of its own, since Cargo cannot tell a crate from its copy.
export CARGO_TARGET_DIR := target

# Most modules of PyTorch and JAX are never imported, so pip compiles none, and Python keeps the rest.
PIP := pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

RUN := . $(VENV)/bin/activate &&
IN_SOURCE := $(RUN) cd $(SOURCE) &&

# With these flags every crate has the same features as under maturin, so nothing is compiled twice.
SAME_BUILD := --release --workspace

.PHONY: demo test lint docs check-ptx check-install check-dependents package release-check check-torch \
	bench dist build rust-tests $(SDIST)

demo: build
	$(RUN) python examples/demo.py

# pip uses one core for a minute to install PyTorch, so the Rust tests run meanwhile. xdist would
# leave the files with the fewest tests for last, and some of those take longest.
test: build
	$(MAKE) --jobs=2 --no-print-directory $(VENV)/.has-test rust-tests
	$(RUN) pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

# Cargo would take make's limit on jobs from MAKEFLAGS.
rust-tests:
	$(IN_SOURCE) MAKEFLAGS= cargo test $(SAME_BUILD) && target/release/examples/reduce

# The link step and the code for the GPU are not part of any ordinary Cargo build.
lint: build $(VENV)/.has-lint
	$(RUN) python .ci/check_layers.py
	cargo fmt --all --check
	rustfmt --check --edition 2024 toolchain/builder/linker/main.rs toolchain/builder/libcuda/lib.rs \
		$$(find benches examples tests -name target -prune -o -name '*.rs' -print)
	$(IN_SOURCE) cargo clippy $(SAME_BUILD) --all-targets -- -D warnings
	clippy-driver --edition 2024 --emit metadata --out-dir target -D warnings \
		-D clippy::undocumented_unsafe_blocks toolchain/builder/linker/main.rs
	clippy-driver --edition 2024 --emit metadata --out-dir target -D warnings -A unused \
		-D clippy::undocumented_unsafe_blocks --crate-type lib toolchain/builder/libcuda/lib.rs
	$(IN_SOURCE) cargo build $(SAME_BUILD) --quiet --example lint_kernels && \
		target/release/examples/lint_kernels gpu target/kernels
	$(RUN) ruff format --check && ruff check && mypy
	$(RUN) stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest_allowlist.txt ferrokern

# rustdoc reuses what clippy has built. The reference imports ferrokern.torch and ferrokern.jax, so
# it needs the test group. The variable silences the theme's notice about MkDocs 2, which is not used.
docs: build $(VENV)/.has-test $(VENV)/.has-docs
	$(IN_SOURCE) RUSTDOCFLAGS=-Dwarnings cargo doc $(SAME_BUILD) --no-deps
	$(RUN) NO_MKDOCS_2_WARNING=1 RUSTDOC_PAGES=$(SOURCE)/target/doc mkdocs build
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory target/site"

check-ptx: $(SOURCE) $(VENV)/.has-lint
	$(IN_SOURCE) cargo build $(SAME_BUILD) --example reduce --message-format json-render-diagnostics \
		> target/messages.jsonl
	$(RUN) python .ci/check_ptx.py $(SOURCE)/target/messages.jsonl

check-install: dist
	$(RUN) python .ci/check_install.py dist

# Each of these builds everything again from cold, and only a change to packaging can break one.
release-check: package dist
	$(RUN) python .ci/check_install.py dist --sources

# The test group has the oldest PyTorch that the extra allows. The newest takes 6 GB more, so it is
# installed only for this run, in a folder that comes first on Python's path.
TORCH_TESTS := python -c "import torch; print('PyTorch', torch.__version__)" && \
	pytest tests/python/interop/test_torch*.py tests/python/interop/test_shared_*.py
check-torch: build $(VENV)/.has-test
	$(RUN) $(TORCH_TESTS)
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
		$(RUN) $(PIP) --target "$$folder" torch && export PYTHONPATH="$$folder" && $(TORCH_TESTS)

check-dependents:
	$(PYTHON) .ci/check_dependents.py

# Cargo keeps the packages that it unpacks by version and target folder, so a second run in the same
# folder would verify against the first run's. It cannot package a crate that depends on an
# unpublished one, as the native module does; the sdist covers that crate.
package:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
		cargo package --workspace --exclude ferrokern-python-module --target-dir "$$folder"

# The test group has the peers PyTorch and Triton. Pass flags as in ARGS="--only 'matmul-*'".
bench: build $(VENV)/.has-test
	$(RUN) python -m benches $(ARGS)

# Building the wheel from the sdist proves that the sdist is complete.
dist: $(SDIST) $(VENV)/.has-packaging
	$(RUN) cd $(SDIST) && maturin build --release --compatibility manylinux_2_28 --out "$(CURDIR)/dist" \
		-- -C linker="$(CURDIR)/.ci/link_manylinux"

$(SDIST): $(VENV)/.has-demo
	rm -rf dist
	$(RUN) maturin sdist --out dist && python .ci/unpack_sdist.py dist/*.tar.gz $@

build: $(SOURCE) $(VENV)/.has-demo
	$(IN_SOURCE) maturin develop --release

$(VENV)/.has-pip:
	$(PYTHON) -m venv $(VENV)
	$(RUN) $(PIP) "pip>=25.1"
	touch $@

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: $(VENV)/.has-pip pyproject.toml
	$(RUN) $(PIP) --group $*
	touch $@
