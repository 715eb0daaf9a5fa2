PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# Nothing is compiled at installation, so Python must keep what it compiles at the first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick test-thinking lint downloads system-packages servers constraints

# For another model: make demo MODEL=deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B BUDGET=8192
demo: .venv/demo-installed
	@$(BIN)/python -m experiments.demo $(if $(MODEL),--model "$(MODEL)") $(if $(BUDGET),--budget $(BUDGET))

# Two workers share the cores, so a model's threads must not spin while they wait.
test: .venv/dev-installed system-packages
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not thinking and not cuda"

quick: .venv/dev-installed system-packages
	HF_HUB_OFFLINE=1 $(BIN)/pytest --numprocesses 2 -m "not model and not server and not thinking and not cuda"

test-thinking: .venv/dev-installed
	$(BIN)/pytest -m thinking tests/test_thinking_model.py

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests fetch these when they first need them. `make --jobs` fetches them sooner, side by side.
downloads: system-packages servers

system-packages:
	.ci/system-packages

servers: .venv/dev-installed
	$(BIN)/python -m experiments.servers

# Pin whatever is installed now.
constraints:
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable | sed 's/+cpu$$//' > constraints.txt

# torch comes through pip, whose configuration may name a build that suits the machine.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch uv

.venv/demo-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[local,eval]'
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@
