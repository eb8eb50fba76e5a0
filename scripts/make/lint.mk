# The linters. clang-tidy, the slow one, leaves a stamp for each file, so it runs in parallel and
# only on what changed.

tool = $(firstword $(wildcard $(DFC_TOOLS)/bin/$(1)) $(1))

C_FILES = $(call find_files,cmd compiler codegen runtime ir tests examples,*.[ch])
PYTHON_SOURCES = setup.py $(call find_files,runtime scripts examples benchmarks,*.py) \
    $(call find_files,runtime,*.pyi)
SHELL_SCRIPTS = $(sort $(shell grep -rlE '^\#!/(usr/)?bin/(env )?(ba)?sh' scripts .ci))
NATIVE_SOURCES := $(call find_files,runtime/python,*.c)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/lint/%.tidy,$(SOURCES) $(UNIT_SOURCES) $(NATIVE_SOURCES) \
    $(FUZZ_SOURCES) $(TILE_OPT_SOURCES))

.PHONY: linters lint-format lint-layers lint-tidy lint-python lint-shell format

linters: lint-format lint-layers lint-python lint-shell lint-tidy
lint-tidy: $(TIDY_STAMPS)

lint-format:
	@$(call tool,clang-format) --dry-run --Werror $(C_FILES)

lint-layers:
	@$(PYTHON) scripts/check_layers.py $(SOURCES) $(HEADERS) $(call find_files,runtime/python,*.[ch])

# The object stands for the file and all its headers.
$(BUILD)/lint/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@$(call tool,clang-tidy) --quiet $< -- $(LANGUAGE) $(WARNINGS) >$@ 2>&1 || { cat $@; false; }

PYTHON_INCLUDE = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(call objects_of,$(NATIVE_SOURCES)) $(NATIVE_SOURCES:%.c=$(BUILD)/lint/%.tidy): \
    private LANGUAGE += -isystem $(PYTHON_INCLUDE)

lint-python:
	@$(PYTHON) -m ruff check --quiet .
	@$(PYTHON) -m ruff format --quiet --diff .
	@$(PYTHON) -m mypy --no-error-summary $(PYTHON_SOURCES)

lint-shell:
	@$(call tool,shellcheck) --external-sources $(SHELL_SCRIPTS)

format: setup-lint
	$(call tool,clang-format) -i $(C_FILES)
	$(PYTHON) -m ruff format .
