# Each target sets up .venv on first use and calls one `ovrl` subcommand. ARGS="--steps 100" passes any option.
PYTHON ?= python3
VENV ?= .venv
OVRL = $(VENV)/bin/ovrl

# Only variables given on the command line count: names such as DATA and MODEL are common in people's shells.
# Values are quoted, so that paths may hold spaces, quotes and dollar signs.
unexport PRESET SIM OUT ARGS SCENES DATA MODEL METHOD INIT TASK ENCODER RUN EPISODES LABELS
given = $(if $(filter command line,$(origin $(1))),$(value $(1)))
option = $(if $(call given,$(2)),--$(1) '$(subst ','\'',$(call given,$(2)))')
PRESET_AND_SIM = $(call option,preset,PRESET) $(call option,sim,SIM)
COMMON = $(PRESET_AND_SIM) $(call option,out,OUT) $(call given,ARGS)
SCENES_OPTION = $(call option,scenes,SCENES)

.PHONY: help install demo houses episodes collect-hgsp pretrain finetune evaluate doctor test bench lint
.NOTPARALLEL:

help: ## list the targets
	@grep -E '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 15

install: $(VENV)/.installed ## set up .venv, for instance before going offline

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "ovrl needs Python 3.11 or later; give PYTHON=python3.11.")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	@touch $@

demo: install ## OVRL-v2 end to end at toy size: no data, no GPU, no account
	@$(OVRL) collect --preset demo $(call option,sim,SIM)
	@$(OVRL) pretrain --preset demo --data runs/demo/collect/houses
	@$(OVRL) finetune --preset demo --encoder runs/demo/pretrain/houses-mae-vit_tiny $(call option,sim,SIM)
	@$(OVRL) evaluate --preset demo --run runs/demo/finetune/objectnav-bc-houses-mae-vit_tiny $(call option,sim,SIM)
	@echo "contact sheet: runs/demo/collect/houses/contact-sheet.jpg"
	@echo "MAE reconstructions: runs/demo/pretrain/houses-mae-vit_tiny/reconstructions.png"

houses: install ## generate houses
	@$(OVRL) houses $(COMMON)

episodes: install ## scenes -> episodes and demonstrations (SCENES=)
	@$(OVRL) episodes $(SCENES_OPTION) $(COMMON)

collect-hgsp: install ## scenes -> WebDataset shards (SCENES=)
	@$(OVRL) collect $(SCENES_OPTION) $(COMMON)

pretrain: install ## shards -> encoder (DATA= MODEL= METHOD=; for METHOD=ecl, SCENES= LABELS=)
	@$(OVRL) pretrain $(call option,data,DATA) $(call option,model,MODEL) $(call option,method,METHOD) \
		$(call option,init,INIT) $(call option,labels,LABELS) $(SCENES_OPTION) $(COMMON)

finetune: install ## encoder -> policy (TASK= ENCODER= SCENES= EPISODES= METHOD= RUN= MODEL= DATA= LABELS=)
	@$(OVRL) finetune $(call option,task,TASK) $(call option,encoder,ENCODER) $(call option,model,MODEL) \
		$(call option,method,METHOD) $(call option,run,RUN) $(call option,episodes,EPISODES) \
		$(call option,data,DATA) $(call option,labels,LABELS) $(SCENES_OPTION) $(COMMON)

evaluate: install ## policy -> scores, videos, report (RUN= SCENES= EPISODES= DATA= LABELS=)
	@$(OVRL) evaluate $(call option,run,RUN) $(call option,task,TASK) $(call option,episodes,EPISODES) \
		$(call option,data,DATA) $(call option,labels,LABELS) $(SCENES_OPTION) $(COMMON)

doctor: install ## check the installation and the data
	@$(OVRL) doctor $(SCENES_OPTION) $(call option,sim,SIM) $(call given,ARGS)

test: install ## run the tests
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses 2 --dist loadfile $(call given,ARGS)

bench: install ## time everything, beside its baselines (ARGS="render api" chooses parts)
	@$(VENV)/bin/python benchmarks/run.py $(call given,ARGS)

lint: install ## ruff, mypy and the import rules
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
