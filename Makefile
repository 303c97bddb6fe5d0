PYTHON ?= python3
BIN := .venv/bin
SET_UP := $(PYTHON) deploy/environment.py
# Many tests wait on sockets, so three run at once. Idle threads must then not spin.
PARALLEL := --numprocesses 3 --dist loadfile
NO_SPINNING := OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-plain test-lowest

demo:
	$(SET_UP) train
	$(BIN)/kaadar demo

test:
	$(SET_UP) test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(NO_SPINNING) $(BIN)/pytest $(PARALLEL)

# The runtime's tests on what a device has: the plain install, with no extra but pytest's.
test-plain:
	$(SET_UP) test-plain
	$(BIN)/python -m venv --clear build/plain
	build/plain/bin/pip install --quiet --constraint constraints.txt ".[test-plain]"
	build/plain/bin/pytest tests/runtime

# The tests again, on the oldest Python and the lowest versions that pyproject.toml allows.
test-lowest:
	$(SET_UP) test-plain
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python 3.10 build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable ".[test]"
	$(NO_SPINNING) build/lowest/bin/pytest $(PARALLEL)
