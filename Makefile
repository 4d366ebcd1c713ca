# These targets need Linux and root, and install what the lab lacks.
LAB_THREADS ?= 2
SHELL_SCRIPTS = $(shell grep -rlE '^(.!.*[/ ](ba)?sh$$|. shellcheck shell=)' --exclude='*.rs' --exclude='*.md' \
	--exclude-dir=target --exclude-dir=.git .; find . -name target -prune -o -name '*.sh' -print)

.PHONY: test lint tools demo bench picture

test: lint
	cargo test --locked --lib --bins
	cargo test --locked --test '*' -- --test-threads=$(LAB_THREADS)

lint: tools
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck --external-sources $(sort $(SHELL_SCRIPTS))
	bin=$$(tests/bench/install lint)/bin && "$$bin/ruff" check --no-cache --extend-select ANN,B,I tests/bench && \
		"$$bin/ruff" format --no-cache --check tests/bench && "$$bin/mypy" --strict --cache-dir=/dev/null tests/bench

tools:
	tests/lab/install packages
	cargo fmt --version && cargo clippy --version || rustup component add rustfmt clippy

demo:
	cargo build --locked --release
	tests/lab/demo "$${CARGO_TARGET_DIR:-target}/release/kmend"

# Takes ROWS, REPEATS, HOSTS and PEERS: see docs/performance.md.
bench:
	cargo build --locked --release
	tests/bench/run "$${CARGO_TARGET_DIR:-target}/release/kmend" $(ROWS)

# The README's picture of a plan.
picture:
	cargo test --locked --test e2e review::a_saved_plan
	cp "$${CARGO_TARGET_DIR:-target}/tmp/plan.svg" docs/plan.svg
