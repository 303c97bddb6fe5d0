PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-plain test-lowest

demo: .venv/train.installed
	$(BIN)/kaadar demo

# Many tests wait on sockets, so three run at once. PyTorch's idle threads must then not spin.
test: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 3 --dist loadfile

# The runtime's tests on what a device has: the plain install, with no extra but pytest's.
test-plain:
	$(PYTHON) -m venv --clear build/plain
	build/plain/bin/pip install --quiet --constraint constraints.txt ".[test-plain]"
	build/plain/bin/pytest tests/runtime

# The tests again, on the oldest Python and the lowest versions that pyproject.toml allows.
test-lowest: .venv/test.installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python 3.10 build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable ".[test]"
	build/lowest/bin/pytest

# One environment, with the named extra added at the tested versions.
.venv/%.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[$*]"
	touch $@
