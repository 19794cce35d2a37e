# Needs Python 3.11 or later, git and make. Each target installs what it needs into .venv.

PYTHON ?= python3
PROFILE := full
BIN := .venv/bin
RUN := $(BIN)/python -m
LOWEST := .venv/lowest
# Each worker starts with a run of whole modules, so few of their fixtures are made twice.
PARALLEL := --numprocesses logical --maxprocesses 8 --dist worksteal
# DVC's stages find `python` on the path.
export PATH := $(CURDIR)/$(BIN):$(PATH)
# DVC watches your own files through these links, and stops at one whose file has gone.
DROP_DEAD_LINKS := @find -L runs/*/inputs -type l -exec rm {} + 2>/dev/null || true
# DVC's cache fails in a path with braces, and the check moves it out.
MOVE_CACHE := $(if $(findstring {,$(CURDIR))$(findstring },$(CURDIR)),$(RUN) annealtree.study check)

.PHONY: all full figures lab tutorials report test test-quick test-slow test-lowest lint bench lock help
.DELETE_ON_ERROR:

all: .venv/has-study ## run the default pipeline, offline
	$(DROP_DEAD_LINKS)
	$(MOVE_CACHE)
	$(RUN) dvc repro
	$(RUN) dvc metrics show --recursive results/quick/metrics
	@echo "The tables and figures are in figures/quick/."

full: .venv/has-study ## reproduce the whole thesis
	$(DROP_DEAD_LINKS)
	$(RUN) dvc repro full/dvc.yaml

figures: .venv/has-study ## redraw figures/full from the committed results; ONLY=figure_3_2 draws one
	$(RUN) annealtree.study redraw --profile $(PROFILE) $(ONLY)

lab: .venv/has-lab ## open the notebooks in JupyterLab; ARGS goes to it
	$(RUN) annealtree.study.lab $(ARGS)

tutorials: .venv/has-study ## run notebooks/explore and save their outputs; ARGS names some of them
	$(RUN) annealtree.study.copies $(ARGS)

# The options travel as REPORT_ variables, which neither make nor the shell expands, so a path or
# a column's name may hold spaces, quotes and dollar signs.
OPTIONS := DATA TARGET TASK EVENT EVENT_VALUE TREATMENT HORIZON DOSES MINIMIZE DROP DEPTH \
	RESAMPLES OUT CATEGORICAL MISSING SHEET HEADER_LINE SKIP_LINES DELIMITER DECIMAL DAYFIRST ENCODING \
	CAUSE ENTRY GROUPS COUNTS SECOND_COHORT MAX_LEAVES MAX_VARIABLES MAX_SPLIT_FEATURES TEACHER \
	MONOTONIC_CST FIXED_SPLITS POS_LABEL MISCLASSIFICATION_COSTS COSTS SLOPES MAX_TERMS \
	EXPOSURE CRITERION TWEEDIE_POWER CONTROL TREATED RANDOMISED TITLE NAMES UNITS
GIVEN := $(foreach name,$(.VARIABLES),$(if $(findstring command,$(origin $(name))),$(name)))
UNKNOWN := $(filter-out $(OPTIONS) PYTHON NUMBA_% OMP_% UV_%,$(GIVEN))
$(foreach name,$(filter $(OPTIONS),$(GIVEN)),\
	$(eval export REPORT_$(name) := $$(value $(name)))$(eval unexport $(name)))

report: .venv/has-report ## write one page on your table: DATA=file TARGET=column (docs/guide/report.md)
	$(if $(UNKNOWN),$(error There is no option $(UNKNOWN). Choose from $(OPTIONS)))
	@$(RUN) annealtree.report

# The tests start many Python processes, which would each parse all that they import.
test test-quick test-slow test-lowest: export PYTHONDONTWRITEBYTECODE :=

test: .venv/has-dev ## run the tests on every core; ARGS goes to pytest
	$(RUN) pytest $(PARALLEL) $(ARGS)

test-quick: .venv/has-dev ## run a minute's worth of the tests, from every package
	$(RUN) pytest $(PARALLEL) --quick $(ARGS)

test-slow: .venv/has-dev ## run the long simulations in benchmarks/checks
	$(RUN) pytest $(PARALLEL) benchmarks/checks $(ARGS)

# Its compiled kernels are kept apart, since each numba would replace the other's. Old libraries
# use what their newer dependencies deprecate; `make test` is the check on our own use of such things.
test-lowest: $(LOWEST)/has-test ## test the library with the oldest versions that it allows
	NUMBA_CACHE_DIR="$$PWD/$(LOWEST)/kernels" $(LOWEST)/bin/python -m pytest $(PARALLEL) \
		-W ignore::DeprecationWarning --ignore tests/study --ignore-glob 'tests/test_*.py' $(ARGS)

lint: .venv/has-dev ## check style, types and the order of imports
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-bench ## run the benchmarks beside the peers; ARGS goes to them
	$(RUN) benchmarks $(ARGS)

lock: | $(BIN)/uv ## bring requirements.lock up to date; ARGS=--upgrade takes the newest versions
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml $(ARGS)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1: /p' Makefile

# One stamp for each extra of pyproject.toml. uv installs them far faster than pip.
.venv/has-%: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint requirements.lock --editable ".[$*]"
	@touch $@

# What users install is held at its oldest. The tests' own tools are the newest that agree with it.
$(LOWEST)/has-test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct \
		--extra report --extra readstat --output-file $(LOWEST)/versions.txt pyproject.toml
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode \
		--constraint $(LOWEST)/versions.txt --editable ".[test]"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit(\
		"annealtree needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --disable-pip-version-check --constraint requirements.lock uv
