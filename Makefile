PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BIOME := npx --yes @biomejs/biome@2.6.11
QUICK := $(addprefix tests/index/,bitmap filters nested scan values watch) \
	$(patsubst %,tests/index/table/test_%.py,editing forgetting history index_kinds summaries) \
	$(addprefix tests/persist/,batch state test_maps.py test_store.py test_stream.py)

.PHONY: demo ui test quick lint lint-page bench

demo: $(VENV)/installed-demo
	$(BIN)/python -m tools.demo

ui: $(VENV)/installed-demo $(VENV)/installed-ui
	test -e .demo/head || $(BIN)/python -m tools.demo
	$(BIN)/bitstrata ui .demo

# Many tests start a process, which would compile the source anew where Python keeps no bytecode.
test: lint
	$(BIN)/python -m compileall -q index persist tools
	$(BIN)/pytest -n auto --dist worksteal

# A cross-section of the tests, with fewer random examples.
quick: $(VENV)/installed-dev
	$(BIN)/ruff check .
	HYPOTHESIS_PROFILE=quick $(BIN)/pytest -n auto --dist worksteal $(QUICK)

lint: $(VENV)/installed-dev lint-page
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-page:
ifeq ($(shell command -v npx),)
	@echo "Skipped the lint of the explorer's JavaScript and CSS: install Node.js to run it"
else
	$(BIOME) ci --error-on-warnings --config-path tools/biome.json index/ui/static
endif

bench: $(VENV)/installed-bench
	$(BIN)/python -m tools.bench

$(VENV)/installed-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
