PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := $(wildcard asyncmr/kernel/compiled/*.pyx asyncmr/kernel/compiled/*.pxi)

RELEASE := 8f0816d
# A short suite that touches each dependency, for other versions of them and of Python.
SHORT := -m 'not slow' tests/formats tests/stored tests/client tests/test_testing.py \
	tests/cli/test_cli.py tests/coordinator/routes/test_files.py tests/coordinator/jobs/test_jobs.py \
	tests/tables/test_rows.py tests/tables/test_jobs.py tests/gateways \
	tests/continuous/test_kafka.py tests/search/test_queries.py tests/base tests/storage/metadata \
	tests/batch/test_against_duckdb.py tests/batch/test_reading.py

.PHONY: install demo test slow twin faults heavy deployment standbys spark happybase simulate chaos floors \
	short lint types asan bench bench-batches bench-tables bench-streams bench-search \
	bench-standbys bench-links endurance overhead scale all-faults all-seeds clean

# The tests start hundreds of processes, which must not each compile what they import.
unexport PYTHONDONTWRITEBYTECODE

install: $(VENV)/installed
	@$(BIN)/python -m compileall -q asyncmr storage scheduler worker

$(VENV)/installed: pyproject.toml setup.py $(KERNEL)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@

# It needs none of the tests' many packages.
demo:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/asyncmr || $(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest --numprocesses 3 --quiet -m 'not slow'

# The further cases of what `test` touches. Most start a process for each case.
slow: install
	$(BIN)/pytest --numprocesses 3 --quiet -m slow

# The kernel's tests, and jobs, on the kernel's Python twin.
twin: install
	ASYNCMR_KERNEL=python $(BIN)/pytest --numprocesses 3 --quiet \
		tests/kernel tests/test_aggregate.py tests/test_testing.py tests/jobs/test_mapreduce.py

# Real processes that are killed, frozen, cut off or given bad disks.
faults: install
	$(BIN)/pytest --numprocesses 3 --quiet tests/faults

# Gigabytes of data, and installs from built packages.
heavy: install
	$(BIN)/pytest --quiet --timeout 900 -rP tests/heavy

# Hosts in network namespaces, the page in two browsers, compose.yaml and the API's description.
deployment: install
	$(BIN)/pytest --numprocesses 2 --quiet -rs --timeout 300 tests/deployment

# Several coordinators, also in network namespaces. Needs `etcd` on the PATH.
standbys: install
	$(BIN)/pytest --numprocesses 3 --quiet -rs --timeout 300 tests/standbys

# The examples on a real Spark master and worker, and Spark on WebHDFS. Needs Java 17.
spark: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/pytest --quiet --timeout 900 tests/engines/spark

# happybase's own tests, from the source of the release that is installed, against the gateway.
happybase: install
	rm -rf build/happybase
	$(BIN)/python -m pip download --quiet --no-deps --no-binary happybase --dest build/happybase \
		$$(grep -o 'happybase==[0-9.]*' pyproject.toml)
	tar -xf build/happybase/*.tar.gz -C build/happybase --strip-components 1 --wildcards '*/tests'
	$(BIN)/pytest --quiet --timeout 300 -rP tests/gateways/happybase_suite.py

# For example SEEDS=17, which tells that seed's story if it fails, or SEEDS=1000-9999.
simulate: install
	SEEDS=$(or $(SEEDS),0-299) PYTHONHASHSEED=0 \
		$(BIN)/pytest --numprocesses auto --quiet --timeout 0 tests/simulation

# Uploads and jobs on real processes, under FAULTS random faults. STANDBYS=yes needs `etcd`.
chaos: install
	FAULTS=$(FAULTS) STANDBYS=$(STANDBYS) $(BIN)/pytest --quiet -rP tests/chaos

# The long runs before a release.
all-faults:
	$(MAKE) chaos FAULTS=1000 STANDBYS=yes

all-seeds:
	$(MAKE) simulate SEEDS=0-99999

# The short suite with the oldest release of each dependency that pyproject.toml allows.
floors: install
	rm -rf build/floors && $(BIN)/python -m venv build/floors
	$(BIN)/python tests/support/floors.py > build/floors/requirements.txt
	build/floors/bin/python -m pip install --quiet --requirement build/floors/requirements.txt .
	build/floors/bin/pytest --numprocesses 3 --quiet $(SHORT)

# The short suite on another Python: make short PYTHON=python3.14
short: install
	rm -rf build/short && $(PYTHON) -m venv build/short
	$(BIN)/python tests/support/floors.py --tools-only > build/short/requirements.txt
	build/short/bin/python -m pip install --quiet --requirement build/short/requirements.txt \
		'.[all]'
	build/short/bin/pytest --numprocesses 3 --quiet $(SHORT)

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
	$(if $(ARGS),,$(BIN)/python benchmarks/topics.py)
	$(if $(ARGS),,$(BIN)/python benchmarks/s3.py)
	$(if $(ARGS),,$(MAKE) bench-standbys bench-batches bench-streams bench-search bench-tables)

# Needs `etcd` on the PATH, and 6 GB of disk.
bench-standbys: install
	$(BIN)/python benchmarks/standbys.py $(ARGS)

# Needs root, `ip` and `tc`.
bench-links: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/links.py

# Ray and Daft need an older pyarrow than the tests do, so they have an environment of their own.
bench-batches: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	test -d build/peers || $(BIN)/python -m venv build/peers
	build/peers/bin/python -m pip install --quiet daft==0.7.26 'ray[data]==2.61.0'
	PEERS_PYTHON=$(CURDIR)/build/peers/bin/python $(BIN)/python benchmarks/batches.py $(ARGS)

# Flink needs older libraries than the tests do, so it has an environment of its own.
bench-streams: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	test -d build/flink || $(BIN)/python -m venv build/flink
	build/flink/bin/python -m pip install --quiet apache-flink==2.3.0
	FLINK_PYTHON=$(CURDIR)/build/flink/bin/python $(BIN)/python benchmarks/streams.py $(ARGS)

# Needs Solr 10's `solr` on the PATH, and Java 21 or later in JAVA_HOME.
bench-search: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/search.py

endurance: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/endurance.py $(ARGS)

# Needs MongoDB's `mongod` on the PATH, 12 GB of memory and 40 GB of disk.
bench-tables: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/tables.py $(ARGS)

# Beside the last release, which is taken from git. `puts` needs SeaweedFS's `weed` on the PATH.
overhead: install
	rm -rf build/release && mkdir -p build/release/source
	git archive $(RELEASE) | tar -x -C build/release/source
	$(BIN)/python -m venv build/release
	build/release/bin/python -m pip install --quiet build/release/source
	$(BIN)/python benchmarks/overhead.py $(CURDIR)/build/release/bin/python $(ARGS)

scale: install
	$(BIN)/python benchmarks/scale.py $(ARGS)

clean:
	rm -rf build dist *.egg-info asyncmr/kernel/compiled/*.so asyncmr/kernel/compiled/*.c $(VENV)
