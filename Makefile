# A thin front for CMake. docs/development.md describes each target.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
# Passed on to the program behind test, lint, bench or soak.
ARGS ?=

PYTHON := /usr/bin/python3 -B
PACKAGES := scripts/install-packages
MAKEFLAGS += --no-print-directory

# $(call build,CMAKE OPTIONS,TARGETS)
define build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(1) $(CMAKE_FLAGS) || \
	    { echo "If a tool or library is missing, 'make packages' installs what the build needs." >&2; exit 1; }
	@cmake --build $(BUILD) --parallel $(JOBS) $(if $(2),--target $(2))
endef

.PHONY: all musl packages demo test test-long lint format bench soak install package clean
.NOTPARALLEL:

all:
	$(call build)

musl:
	@$(PACKAGES) build musl
	@$(MAKE) all BUILD=$(BUILD)/musl CMAKE_FLAGS="-DCMAKE_C_COMPILER=musl-gcc -DGLASSHEAP_CLI=OFF $(CMAKE_FLAGS)"

packages:
	@$(PACKAGES) build

demo:
	@$(PACKAGES) build demo
	$(call build)
	@scripts/demo $(BUILD)

test:
	@$(PACKAGES) build test
	$(call build,-DGLASSHEAP_TESTS=ON)
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error $(ARGS)

test-long:
	@$(PACKAGES) build test long
	$(call build,-DGLASSHEAP_TESTS=ON)
	GLASSHEAP_BUILD=$(BUILD) $(PYTHON) -m pytest -v -p no:cacheprovider tests/*/long_*.py $(ARGS)

lint:
	@$(PACKAGES) build lint
	@$(PYTHON) scripts/lint.py $(ARGS)

format:
	git ls-files -z --cached --others --exclude-standard '*.c' '*.h' '*.cc' | xargs -0 clang-format-19 -i

bench:
	@$(PACKAGES) build bench >&2
	@$(MAKE) all >&2
	@$(PYTHON) -m bench --build $(BUILD) $(ARGS)

soak:
	@$(PACKAGES) build test
	$(call build,-DGLASSHEAP_TESTS=ON,glassheap glassheap_shared glassheap_checked)
	@$(PYTHON) -m bench.soak --build $(BUILD) $(ARGS)

install: all
	cmake --install $(BUILD) --prefix "$(abspath $(PREFIX))"

package:
	@$(PACKAGES) build package
	$(call build,,all gh_launcher)
	cd $(BUILD) && cpack

clean:
	rm -rf $(BUILD) build-clang build-lint
