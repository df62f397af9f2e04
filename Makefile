# `make test TORCH=torch==2.9.1` picks a build; the default is the newest release.
TORCH ?= torch
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: extension
extension: ## Rebuild the Go extension in place
	$(BIN)/python setup.py -q build_ext --inplace
