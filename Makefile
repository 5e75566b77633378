PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
INSTALL_STAMP := $(VENV)/.ready

# The tests start many processes, each of which would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint examples

demo: $(INSTALL_STAMP)
	$(BIN)/queuegym train --algo ppo --minutes 1.5 --out runs/demo --overwrite
	$(BIN)/queuegym compare --agents fcfs,sjf,easy,easy-sjbf,conservative,runs/demo

# Numba does not check bounds by default. A lower optimisation level shortens compilation, which dominates the run time.
test: $(INSTALL_STAMP)
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=1 $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder -q

lint: $(INSTALL_STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	@# import-linter cannot detect a dynamic import. grep exits with status 1 if nothing matches.
	grep -RnE --include='*.py' '(import_module|__import__)\(f?"(queuegym|\.)' src/queuegym; test $$? -eq 1
	$(BIN)/mypy --num-workers auto
	$(BIN)/python tests/package/check_user_types.py --num-workers auto

# RL Zoo and RLlib each downgrade some dependencies, so each has a separate virtual environment.
examples:
	$(MAKE) VENV=.venv-libraries EXTRAS=libraries .venv-libraries/.ready
	$(MAKE) VENV=.venv-rllib EXTRAS=rllib .venv-rllib/.ready
	.venv-libraries/bin/python examples/sb3_without_masks.py ppo
	.venv-libraries/bin/python examples/sb3_without_masks.py dqn
	.venv-libraries/bin/python examples/zoo.py
	.venv-libraries/bin/python examples/torchrl_ppo.py
	.venv-libraries/bin/python examples/minari_cloning.py
	RAY_USAGE_STATS_ENABLED=0 .venv-rllib/bin/python examples/rllib_ppo.py

# Without a GPU, install PyTorch's CPU build if its index is reachable: the default build is several gigabytes.
$(INSTALL_STAMP): setup.cfg setup.py
	$(PYTHON) -m venv $(VENV)
	nvidia-smi >/dev/null 2>&1 \
		|| $(BIN)/pip install --quiet --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu torch \
		|| echo "PyTorch's CPU build is unavailable; installing the default build."
	$(BIN)/pip install --quiet --no-compile --editable ".[$(EXTRAS)]"
	$(BIN)/python -m compileall -qq -j0 $(VENV) >/dev/null 2>&1 || true  # in parallel; some packages contain invalid source files
	touch $@
