PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
WITH_VDK := .venv/.with-vdk

.PHONY: demo test lint protos

demo: $(INSTALLED)
	$(BIN)/veilcluster demo

# Idle BLAS threads spin, and would starve the other worker.
test: $(WITH_VDK)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

protos: $(INSTALLED)
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=protos --grpc_python_out=protos \
		--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy --mypy_out=quiet:protos \
		--plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc --mypy_grpc_out=quiet:protos \
		protos/veil_protos/*.proto

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# VDK's build script needs pkg_resources, which the setuptools of an isolated build no longer has.
$(WITH_VDK): $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt setuptools wheel
	$(BIN)/pip install --quiet --constraint constraints.txt --no-build-isolation vdk-core vdk-sqlite
	touch $@
