# TORCH names the build to install: `make test TORCH=torch==2.9.1`, or a wheel's path or URL.
TORCH ?= torch
PYTHON ?= python3
VENV ?= .venv

BIN := $(abspath $(VENV))/bin
TOOLS := $(abspath .tools)
UV := $(BIN)/uv
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := $(or $(shell command -v golangci-lint),$(TOOLS)/bin/golangci-lint)
C_SOURCES := $(shell find bench pyext shim tests -name '*.[ch]' -o -name '*.cpp')

export PATH := $(BIN):$(PATH)
# uv installs no bytecode, and compiling torch anew triples the start of every test process.
unexport PYTHONDONTWRITEBYTECODE
# pyext includes Python.h.
with_python_h = CGO_CPPFLAGS="-I$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"

.PHONY: install extension demo test lint test-go test-python test-long test-older test-arm64 bench dist

install: $(UV)
	$(UV) pip install --quiet --python $(BIN)/python "$(TORCH)" --editable ".[test]" \
		--reinstall-package torch_npu_go
	$(BIN)/torch-npu-go build

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

# Only the Go extension, rebuilt in place.
extension:
	$(BIN)/python setup.py -q build_ext --inplace

demo: install
	OMP_NUM_THREADS=1 $(BIN)/torchrun --nproc_per_node 2 --rdzv_backend c10d \
		--rdzv_endpoint 127.0.0.1:0 --local_addr 127.0.0.1 examples/demo/finetune.py

test: lint test-go test-python

lint: install $(GOLANGCI_LINT)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/mypy
	$(with_python_h) go vet ./...
	$(with_python_h) $(GOLANGCI_LINT) run

test-go:
	go test -race ./npucore/... ./patches/...

test-python: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-long: install $(TOOLS)/swift
	OMP_NUM_THREADS=1 $(BIN)/pytest -m long

# ms-swift pins older libraries than the other tests use. It shares only torch and DeepSpeed.
$(TOOLS)/swift: | $(UV)
	echo torch | $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		--excludes /dev/stdin --target $@ ms-swift

# The founding scenarios on older torch, in conda-forge's CPU builds. Needs micromamba.
test-older: $(UV)
	UV=$(UV) tests/on_older_torch.sh $(TOOLS)

# Needs qemu-user.
test-arm64:
	GOARCH=arm64 go test -exec qemu-aarch64 ./npucore/... ./patches/...

# An sdist and a wheel for each architecture. Zig's C compiler links against an old glibc.
dist: $(UV)
	$(UV) pip install --quiet --python $(BIN)/python ziglang
	$(UV) build --quiet --sdist
	$(call wheel,amd64,x86_64)
	$(call wheel,arm64,aarch64)

wheel = GOARCH=$(1) CC="$(BIN)/python -m ziglang cc -target $(2)-linux-gnu.2.28" \
	$(UV) build --quiet --wheel --python $(BIN)/python \
	--config-setting=--build-option=--plat-name=manylinux_2_28_$(2)

bench: install
	OMP_NUM_THREADS=1 $(BIN)/python -m bench

# A ready-made build where there is micromamba; compiling it takes minutes.
$(TOOLS)/bin/golangci-lint:
	micromamba create --quiet --yes --prefix $(TOOLS)/lint --channel conda-forge \
		golangci-lint=$(GOLANGCI_LINT_VERSION) 2>/dev/null \
		&& install -D $(TOOLS)/lint/bin/golangci-lint $@ \
		|| GOBIN=$(@D) go install \
		github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
