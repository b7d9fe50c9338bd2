# Outside a virtual environment, the first target that you run makes .venv and installs into it.
SHELL := bash
PROFILE ?= paper
RESULTS ?= results/local
MODELS ?=
ARGS ?=

VENV ?= $(or $(VIRTUAL_ENV),.venv)
BIN := $(VENV)/bin
STUDIES := table2 table3 table4 table5 table6 figure1 figure4 figure5 figure6 figure7 figure8 \
	overhead controls readings headline tune compare all

quote = '$(subst ','\'',$(1))'
REPRODUCE = $(BIN)/sd-reproduce $(call quote,results_dir=$(RESULTS))
OPTIONS = profile=$(PROFILE) $(if $(MODELS),'models=[$(MODELS)]') $(ARGS)

.PHONY: help demo install python-version test lint lock report publish notebooks bench stability gpu-check $(STUDIES:%=reproduce-%)

define DEMO_NOTES

LeNet trained on only 500 digits, so this shows how each regularizer acts on a network that overfits.
With three seeds and 1,000 test images, a gap below about one point is noise. No method was tuned, so
this neither confirms nor refutes the paper.

Next, the full MNIST (about 20 minutes on two cores):
  make reproduce-table2 PROFILE=short MODELS=lenet ARGS='seeds=[0]'
endef
export DEMO_NOTES

demo: $(BIN)/sd-reproduce ## Compare four regularizers on real digits, in under 3 minutes
	@$(REPRODUCE) study=compare +experiment=demo $(ARGS)
	@echo "$$DEMO_NOTES"

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "  %-18s %s\n", $$1, $$2}'
	@echo '  reproduce-<study>  Train and render one of: $(STUDIES)'
	@echo 'Variables: PROFILE=paper|short|smoke, MODELS=lenet,nin, RESULTS=<directory>, ARGS=<overrides>'

$(STUDIES:%=reproduce-%): reproduce-%: $(BIN)/sd-reproduce
	$(REPRODUCE) study=$* $(OPTIONS)

report: $(BIN)/sd-reproduce ## Render the report from the records
	$(REPRODUCE) study=report $(OPTIONS)

publish: install ## Add the most valuable missing results, such as with ARGS=time_limit=1h
	$(BIN)/python -m scripts.publish results_dir=results/published $(ARGS)

test: install ## Run the tests
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: install ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd .typing && $(abspath $(BIN))/lint-imports --no-cache --no-logo ../pyproject.toml

# VERSION=<n> accepts a change of the results.
lock: install ## Refresh numerics.lock after an edit
	$(BIN)/python -m scripts.lock $(VERSION)

# They read results/published, unless RESULTS names another directory.
notebooks: install ## Execute the notebooks
	SD_RESULTS=$(call quote,$(if $(filter file,$(origin RESULTS)),results/published,$(RESULTS))) \
	SD_PROFILE=$(if $(filter file,$(origin PROFILE)),,$(PROFILE)) \
	$(BIN)/jupyter-nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

bench: install ## Time everything beside its peers
	$(BIN)/python -m scripts.bench $(ARGS)

stability: install ## Check that no regularizer collapses on few images
	$(BIN)/python -m scripts.stability $(ARGS)

gpu-check: install ## Run the CUDA tests and benchmarks
	mkdir -p $(call quote,$(RESULTS))
	set -o pipefail; $(BIN)/python -m scripts.gpu_check | tee $(call quote,$(RESULTS)/gpu-check.md)

install: $(BIN)/sd-reproduce $(VENV)/.spectral-dropout-dev ## Install with the development tools

$(VENV)/.spectral-dropout-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@

$(BIN)/sd-reproduce: | $(BIN)/python
	@echo 'Installing into $(VENV), which takes a few minutes'
	@$(BIN)/python -m pip install --quiet -e .

$(BIN)/python: | python-version
	@python3 -m venv $(VENV)

python-version:
	@$(or $(wildcard $(BIN)/python),python3) -c 'import sys; sys.exit(sys.version_info < (3, 15) and \
	"error: Python 3.15 is required, and %s is %d.%d" % (sys.executable, *sys.version_info[:2]))'
