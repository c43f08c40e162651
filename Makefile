PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := $(wildcard asyncmr/kernel/compiled/*.pyx asyncmr/kernel/compiled/*.pxi)

.PHONY: install demo test faults heavy deployment spark simulate chaos floors lint types asan \
	bench scale clean

# An editable install is not byte-compiled, and the tests start hundreds of processes.
install: $(VENV)/installed
	@$(BIN)/python -m compileall -q asyncmr storage scheduler worker

$(VENV)/installed: pyproject.toml setup.py $(KERNEL)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# It needs none of the tests' many packages.
demo:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/asyncmr || $(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest --numprocesses 3 --quiet

# Real processes that are killed, frozen, cut off or given bad disks.
faults: install
	$(BIN)/pytest --numprocesses 3 --quiet tests/faults

# Gigabytes of data, and installs from built packages.
heavy: install
	$(BIN)/pytest --quiet --timeout 900 -rP tests/heavy

# Hosts in network namespaces, the page in Chromium, compose.yaml and the API's description.
deployment: install
	$(BIN)/pytest --numprocesses 2 --quiet -rs --timeout 300 tests/deployment

# The examples on a real Spark master and worker. Needs Java 17.
spark: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/pytest --quiet --timeout 900 tests/engines/spark

# For example SEEDS=17, which tells that seed's story if it fails, or SEEDS=1000-9999.
simulate: install
	SEEDS=$(or $(SEEDS),0-299) PYTHONHASHSEED=0 \
		$(BIN)/pytest --numprocesses auto --quiet --timeout 0 tests/simulation

# Uploads and jobs on real processes, under FAULTS random faults.
chaos: install
	FAULTS=$(FAULTS) $(BIN)/pytest --quiet --timeout 3000 -rP tests/chaos

# A short suite with the oldest release of each dependency that pyproject.toml allows. To try an
# old SQLite too, give SQLITE=the path of its libsqlite3.
floors: install
	rm -rf build/floors && $(BIN)/python -m venv build/floors
	$(BIN)/python tests/support/floors.py > build/floors/requirements.txt
	build/floors/bin/python -m pip install --quiet --requirement build/floors/requirements.txt .
	LD_PRELOAD="$(SQLITE)" build/floors/bin/pytest --numprocesses 3 --quiet \
		tests/formats tests/stored tests/cli/test_cli.py tests/coordinator/routes/test_files.py \
		tests/coordinator/jobs/test_jobs.py tests/client/test_uploads.py

lint: install types
	$(BIN)/ruff check
	$(BIN)/ruff format --check

# mypy cannot follow the package mapping in pyproject.toml, so it reads a tree of links.
types: install
	rm -rf build/types && mkdir -p build/types
	cp -Rs $(CURDIR)/asyncmr build/types/
	cp -Rs $(addprefix $(CURDIR)/,storage scheduler worker) build/types/asyncmr/
	cd build/types && $(abspath $(BIN))/mypy --strict --config-file $(CURDIR)/pyproject.toml \
		--cache-dir $(CURDIR)/.mypy_cache --package asyncmr

# The kernel's tests, on a copy of it built with AddressSanitizer. A failed build is no error to
# setup.py, so the copy is checked first. pytest must leave descriptor 2 alone, or a report is lost.
asan: SANITIZED = PYTHONPATH=$(CURDIR)/build/asan/lib PYTHONSAFEPATH=1 PYTHONMALLOC=malloc \
	ASYNCMR_KERNEL= ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$$(cc -print-file-name=libasan.so)
asan: install
	rm -rf build/asan
	CFLAGS='-fsanitize=address -fno-omit-frame-pointer' LDFLAGS=-fsanitize=address \
		$(BIN)/python setup.py --quiet build --build-base build/asan --build-lib build/asan/lib
	grep -q __asan_init "$$($(SANITIZED) $(BIN)/python -c \
		'from asyncmr.kernel.compiled import core; print(core.__file__)')"
	$(SANITIZED) $(BIN)/pytest --quiet --capture=sys tests/kernel

bench: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/run.py $(ARGS)

scale: install
	$(BIN)/python benchmarks/scale.py $(ARGS)

clean:
	rm -rf build dist *.egg-info asyncmr/kernel/compiled/*.so asyncmr/kernel/compiled/*.c $(VENV)
