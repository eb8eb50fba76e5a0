# Builds dfc and libdfcrt into build/. Plain `make` installs nothing; docs/building.md
# lists the other goals.

BUILD ?= build
# Where set-up puts what the system lacks. Several checkouts may share one folder.
DFC_TOOLS ?= $(CURDIR)/.tools
export DFC_TOOLS CC

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

include scripts/make/toolchain.mk

VERSION := $(shell sed -n 's/.*DFC_VERSION "\(.*\)"/\1/p' compiler/driver/version.h)
SONAME := libdfcrt.so.$(firstword $(subst ., ,$(VERSION)))

CFLAGS ?= -O2 -g
LANGUAGE := -std=c11 -D_DEFAULT_SOURCE -I. $(TOOLCHAIN_INCLUDES)
WARNINGS := -Wall -Wextra -Werror

# Sources. Each part becomes an archive, so that a program links only what it uses.

find_files = $(sort $(if $(wildcard $(1)),$(shell find $(wildcard $(1)) -name '$(2)')))
objects_of = $(1:%.c=$(BUILD)/obj/%.o)

PARTS := cmd compiler codegen emulator runtime ir
cmd_SOURCES := $(filter-out cmd/main.c,$(call find_files,cmd,*.c))
compiler_SOURCES := $(call find_files,compiler,*.c)
codegen_SOURCES := $(call find_files,codegen,*.c)
emulator_SOURCES := $(call find_files,runtime/emulator,*.c)
runtime_SOURCES := $(sort $(wildcard runtime/*.c runtime/plan/*.c runtime/graph/*.c))
ir_SOURCES := $(call find_files,ir,*.c)

SOURCES := $(wildcard cmd/main.c) $(foreach part,$(PARTS),$($(part)_SOURCES))
HEADERS := $(filter-out runtime/python/%,$(call find_files,cmd compiler codegen runtime ir,*.h))
UNIT_SOURCES := $(sort $(wildcard tests/unit/*.c))
# Runs the passes over the Tile IR one at a time, for tests/tile/.
TILE_OPT_SOURCES := $(sort $(wildcard tests/tile/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(filter %_test.c,$(UNIT_SOURCES)))
support_SOURCES := $(filter-out %_test.c,$(UNIT_SOURCES))
ARCHIVES := $(PARTS:%=$(BUILD)/obj/%.a)

.PHONY: all stripped objects unit-tests clean FORCE

all: $(BUILD)/dfc $(BUILD)/libdfcrt.a $(BUILD)/libdfcrt.so $(OWN_PTXAS)
stripped: $(BUILD)/stripped/dfc
objects: $(call objects_of,$(SOURCES))
unit-tests: $(UNIT_TESTS) $(BUILD)/tests/tile-opt

$(BUILD)/obj/%.o: %.c $(BUILD)/compile-options
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(POSITION) $(CFLAGS) -MMD -MP -c $< -o $@

$(call objects_of,$(runtime_SOURCES)): POSITION := -fPIC
$(BUILD)/obj/compiler/cost/builtin.o: $(wildcard policy-records/*.json)
$(BUILD)/obj/compiler/front/functions.o: compiler/front/library.yaml

# Each of these is rewritten only when its text changes, which no other timestamp would show.
record = mkdir -p $(@D) && echo '$(1)' >$@.new && if cmp -s $@.new $@; then rm $@.new; else $(2) mv $@.new $@; fi

$(BUILD)/compile-options: FORCE
	@$(call record,$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS),scripts/setup/check &&)

$(BUILD)/files: FORCE
	@$(call record,$(SOURCES) $(HEADERS) $(support_SOURCES) $(LDFLAGS) $(LLVM_LINK))

# Part of every fingerprint. It is alone in its object, so an edit recompiles nothing else.
$(BUILD)/obj/source_hash.o: $(SOURCES) $(HEADERS) $(wildcard policy-records/*.json) \
    $(wildcard compiler/front/library.yaml) $(BUILD)/files
	@mkdir -p $(@D)
	@hash=$$(sha256sum $(sort $(filter-out $(BUILD)/files,$^)) | sha256sum | cut -c1-64) && \
	    echo "const char dfc_source_hash[] = \"$$hash\";" | $(CC) -x c -c - -o $@

.SECONDEXPANSION:
$(BUILD)/obj/%.a: $$(call objects_of,$$($$*_SOURCES)) $(BUILD)/files
	@mkdir -p $(@D) && rm -f $@
	@$(AR) rcsT $@ $(filter %.o,$^)

link = $(CC) $(CFLAGS) $(LDFLAGS) $(LINK_FLAGS) -o $@ $(filter %.o,$^) \
    -Wl,--start-group $(filter %.a,$^) -Wl,--end-group $(1) $(LIBRARIES)
PROGRAM := $(BUILD)/obj/cmd/main.o $(BUILD)/obj/source_hash.o $(ARCHIVES)

$(BUILD)/dfc: $(PROGRAM)
	@echo link $@
	@$(call link)

# The same program without symbols, for copying to another machine.
$(BUILD)/stripped/dfc: $(PROGRAM)
	@echo link $@
	@mkdir -p $(@D)
	@$(call link,-s)

$(BUILD)/tests/unit/%_test: $(BUILD)/obj/tests/unit/%_test.o $(BUILD)/obj/source_hash.o \
    $(BUILD)/obj/support.a $(ARCHIVES)
	@echo link $@
	@mkdir -p $(@D)
	@$(call link,-lcmocka)

$(BUILD)/tests/tile-opt: $(call objects_of,$(TILE_OPT_SOURCES)) $(BUILD)/obj/source_hash.o $(ARCHIVES)
	@echo link $@
	@mkdir -p $(@D)
	@$(call link)

$(BUILD)/tests/unit/launch_cuda_test: | $(BUILD)/tests/mock/libcuda.so.1

$(BUILD)/tests/mock/libcuda.so.1: tests/mock/libcuda.c tests/mock/libcuda.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

# Both libraries export only what dfcrt.h and dfcrt_graph.h declare.
$(BUILD)/libdfcrt.a: $(call objects_of,$(runtime_SOURCES)) $(BUILD)/files
	@$(CC) -r -nostdlib -o $(BUILD)/obj/dfcrt.o $(filter %.o,$^)
	@objcopy --wildcard --keep-global-symbol='dfc_*' $(BUILD)/obj/dfcrt.o
	@rm -f $@
	$(AR) rcs $@ $(BUILD)/obj/dfcrt.o

$(BUILD)/libdfcrt.so: $(call objects_of,$(runtime_SOURCES)) scripts/make/libdfcrt.map $(BUILD)/files
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,-z,defs \
	    -Wl,--version-script=scripts/make/libdfcrt.map -o $@ $(filter %.o,$^) -ldl -lm
	@ln -sf $(@F) $(@D)/$(SONAME)

# dfc looks for ptxas beside itself, so one that set-up installed needs no PATH.
$(BUILD)/ptxas:
	@mkdir -p $(@D) && ln -sf $(DFC_TOOLS)/bin/ptxas $@

# These goals first install what is missing. They build in a second make, which sees the new tools.

PYTHON := $(DFC_TOOLS)/python/bin/python
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

include scripts/make/fuzz.mk
include scripts/make/gate.mk
include scripts/make/lint.mk
include scripts/make/package.mk
include scripts/make/sanitize.mk

.PHONY: setup setup-test setup-lint demo test test-gpu lint golden expected freeze

setup:
	@scripts/setup/install build
setup-test setup-lint: setup-%:
	@scripts/setup/install $*

demo: setup
	@$(MAKE) $(PARALLEL) -s all
	@scripts/demo $(BUILD)

test: setup-test
	@$(MAKE) $(PARALLEL) -s all unit-tests
	@DFC=$(abspath $(BUILD)/dfc) $(PYTHON) scripts/run_tests.py $(UNIT_TESTS)

test-gpu: setup-test
	@$(MAKE) $(PARALLEL) -s all unit-tests
	PATH="$(dir $(PYTHON)):$$PATH" scripts/test-gpu $(BUILD)/dfc

lint: setup-lint
	@$(MAKE) $(PARALLEL) -s --keep-going linters
	@echo "lint: clean"

# Only those that differ are rewritten, since every build of dfc has another fingerprint.
golden: all
	@rm -rf $(BUILD)/golden && mkdir -p testdata/golden
	@$(BUILD)/dfc compile --quiet --no-cache examples/*.yaml -o $(BUILD)/golden
	@for old in testdata/golden/*.json; do test -f "$(BUILD)/golden/$${old##*/}" || rm -f "$$old"; done
	@for new in $(BUILD)/golden/*.json; do old=testdata/golden/$${new##*/}; \
	    test -f $$old && $(BUILD)/dfc diff --code $$old $$new || cp $$new $$old; done

# Rewrites what the tests of the passes expect, in testdata/tile/. Read the difference.
expected: setup-test
	@$(MAKE) $(PARALLEL) -s all $(BUILD)/tests/tile-opt
	@DFC=$(abspath $(BUILD)/dfc) DFC_REWRITE_EXPECTED=1 $(PYTHON) -m pytest -q tests/tile/test_passes.py

freeze: all
	@python3 scripts/freeze.py $(BUILD)/dfc

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(call objects_of,$(SOURCES) $(UNIT_SOURCES) $(TILE_OPT_SOURCES)))
