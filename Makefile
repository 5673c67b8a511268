PYTHON ?= python3
UV = .venv-uv/bin/uv

.PHONY: demo test

# The demo has an environment of its own, so that it never waits for torch.
demo: .venv-demo/installed
	.venv-demo/bin/python docs/samples.py demo/photos
	.venv-demo/bin/anyratio fit demo/photos -o demo/fitted \
		--to 1:1 --to 4:5 --to 9:16 --to 16:9 --to 3:1 --report

# uv compiles no bytecode, and without it each of the many commands that the tests run starts slowly.
test: export PYTHONDONTWRITEBYTECODE =
test: export PATH := $(CURDIR)/.venv-test/bin:$(CURDIR)/.venv-uv/bin:$(PATH):$(CURDIR)/.venv-seaweed/bin
test: .venv-test/installed .venv-thumbor/installed
	bash tests/install_programs.sh
	ruff check
	ruff format --check
	lint-imports --no-cache
	mypy
	pytest --numprocesses 2 --dist loadfile

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".[demo]"
	touch $@

# The tests install anyratio many times over, which uv does from one cache in seconds.
$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

.venv-test/installed: pyproject.toml | $(UV)
	$(PYTHON) -m venv --without-pip $(@D)
	$(UV) pip install --quiet --python $(@D) --editable ".[test]"
	touch $@

# thumbor holds Pillow back, so it cannot share the tests' environment.
.venv-thumbor/installed: pyproject.toml | $(UV)
	$(PYTHON) -m venv --without-pip $(@D)
	$(UV) pip install --quiet --python $(@D) --editable ".[thumbor]"
	touch $@
