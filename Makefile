PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := $(wildcard worker/kernel/compiled/*.pyx worker/kernel/compiled/*.pxi)

.PHONY: install demo test lint types asan bench clean

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml setup.py $(KERNEL)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest --numprocesses 3 --quiet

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

# The kernel's tests, on a copy of it built with AddressSanitizer.
asan: install
	rm -rf build/asan
	CFLAGS='-fsanitize=address -fno-omit-frame-pointer' LDFLAGS=-fsanitize=address \
		$(BIN)/python setup.py --quiet build --build-base build/asan --build-lib build/asan/lib
	cd build/asan/lib && LD_PRELOAD=$$(cc -print-file-name=libasan.so) PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0 $(abspath $(BIN))/python -m pytest --quiet $(CURDIR)/tests/kernel

bench: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/run.py $(ARGS)

clean:
	rm -rf build dist *.egg-info worker/kernel/compiled/*.so worker/kernel/compiled/*.c $(VENV)
