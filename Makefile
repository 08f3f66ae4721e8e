PYTHON ?= python3
BIN := .venv/bin
DINSIO_DATA ?= data

.PHONY: demo test lint model-crazyflie model-crazyflie-brushless

demo: .venv/runtime-installed
	$(BIN)/dinsio demo

test: .venv/dev-installed
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

model-crazyflie: FLIGHTS = $(DINSIO_DATA)/nanobench/train --val $(DINSIO_DATA)/nanobench/val
model-crazyflie-brushless: FLIGHTS = $(DINSIO_DATA)/idsia/train --trim start
model-crazyflie model-crazyflie-brushless: model-%: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/dinsio train $(FLIGHTS) --out build/$@
	cp build/$@/model.onnx onboard/models/$*.onnx
	cp build/$@/model.safetensors onboard/models/$*.safetensors
	rm -r build/$@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/runtime-installed
