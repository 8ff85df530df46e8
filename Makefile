# Needs rustup, Python 3.11 or later, make, git, and compilers for C and C++.
# All else is installed on first use.

PYTHON ?= python3
VENV := .venv
RUN := . $(VENV)/bin/activate &&
KERNELS := cargo run --release --quiet -p ferrokern-builder --example kernels --

.PHONY: demo test lint check-ptx check-install check-dependents package release-check bench dist build

demo: build
	$(RUN) python examples/demo.py

test: build $(VENV)/.has-test
	$(RUN) cargo test --release --workspace --features ndarray
	target/release/examples/reduce
	$(RUN) pytest --numprocesses auto --dist loadfile

# The link step and the code for the GPU are not part of any ordinary Cargo build.
lint: build $(VENV)/.has-lint
	$(RUN) python .ci/check_layers.py
	cargo fmt --all --check
	rustfmt --check --edition 2024 toolchain/builder/linker/main.rs toolchain/builder/libcuda/lib.rs \
		$$(find benches examples tests -name target -prune -o -name '*.rs' -print)
	$(RUN) cargo clippy --release --workspace --all-targets --features ndarray -- -D warnings
	clippy-driver --edition 2024 --emit metadata --out-dir target -D warnings \
		-D clippy::undocumented_unsafe_blocks toolchain/builder/linker/main.rs
	clippy-driver --edition 2024 --emit metadata --out-dir target -D warnings -A unused \
		-D clippy::undocumented_unsafe_blocks --crate-type lib toolchain/builder/libcuda/lib.rs
	$(RUN) RUSTDOCFLAGS=-Dwarnings cargo doc --release --workspace --no-deps --features ndarray
	$(KERNELS) lint gpu target/kernels
	$(RUN) ruff format --check && ruff check && mypy
	$(RUN) stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest_allowlist.txt ferrokern

check-ptx: $(VENV)/.has-lint
	mkdir -p target
	$(KERNELS) build gpu target/kernels > target/kernels.txt
	$(RUN) xargs -d '\n' python .ci/check_ptx.py < target/kernels.txt

check-install: dist $(VENV)/.has-packaging
	$(RUN) python .ci/check_install.py dist

# Each of these builds everything again from cold, and only a change to packaging can break one.
release-check: package dist $(VENV)/.has-packaging
	$(RUN) python .ci/check_install.py dist --sources

check-dependents:
	$(PYTHON) .ci/check_dependents.py

# Cargo keeps the packages that it unpacks by version and target folder, so a second run in the same
# folder would verify against the first run's.
package:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
		cargo package --workspace --target-dir "$$folder"

# The test group has the peers PyTorch and Triton. Pass flags as in ARGS="--only 'matmul-*'".
bench: build $(VENV)/.has-test
	$(RUN) python -m benches $(ARGS)

dist: $(VENV)/.has-demo
	rm -rf dist
	$(RUN) maturin build --release --out dist && maturin sdist --out dist

build: $(VENV)/.has-demo
	$(RUN) maturin develop --release

$(VENV)/.has-pip:
	$(PYTHON) -m venv $(VENV)
	$(RUN) pip install --quiet "pip>=25.1"
	touch $@

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: $(VENV)/.has-pip pyproject.toml
	$(RUN) pip install --quiet --group $*
	touch $@
