PYTHON ?= python3
VENV := .venv
ORACLE_VENV := .venv-oracle

.PHONY: demo test lint test-oracle clean

# Classify the example image.
demo: $(VENV)/.installed
	$(VENV)/bin/tensorlet run examples/digits/digits.tflite --input examples/digits/eight.png \
		--labels examples/digits/labels.txt --top 3

# The tests that need neither TensorFlow nor a GPU.
test: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest -q --numprocesses auto --maxprocesses 4

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# The tests against the real TensorFlow, LiteRT and Keras, in an environment of their own.
test-oracle: $(ORACLE_VENV)/.installed
	$(ORACLE_VENV)/bin/python -m pytest -q tests/oracle

clean:
	rm -rf $(VENV) $(ORACLE_VENV) dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	$(VENV)/bin/python -m compileall -q src
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

# The last two ask for the full tensorflow package, where tensorflow-cpu serves as well.
$(ORACLE_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(ORACLE_VENV)
	$(ORACLE_VENV)/bin/python -m pip install --quiet --editable ".[oracle]"
	$(ORACLE_VENV)/bin/python -m pip install --quiet --no-deps tf-keras==2.22.0 tensorflow-serving-api==2.21.0
	touch $@
