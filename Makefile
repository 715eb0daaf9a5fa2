PYTHON ?= python3
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
BUDGET ?= 192
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# Nothing is compiled at installation, so Python must keep what it compiles at the first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint constraints

demo: .venv/demo-installed
	@echo "This demo shows only the mechanics: a model as small as the default one says nothing about whether reflection helps."
	@echo "For a real reasoning model: make demo MODEL=deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B BUDGET=8192"
	$(BIN)/rrs solve "A box holds 12 eggs. How many eggs are in 3 boxes?" --model "$(MODEL)" --budget $(BUDGET) --seed 0
	$(BIN)/rrs eval practice --limit 24 --model "$(MODEL)" --budget $(BUDGET) --seed 0 \
		--out "runs/demo-$(notdir $(MODEL:/=))-$(BUDGET)"

test: .venv/dev-installed
	.ci/system-packages
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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
