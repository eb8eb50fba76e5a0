# Installs dfc, and packs it for other machines.

PREFIX ?= /usr/local
# The ptxas that the set-up fetched is on no PATH, so an installation gets a copy. A tarball gets
# one only on request, since NVIDIA's licence decides who may pass it on.
INSTALL_PTXAS ?= $(wildcard $(DFC_TOOLS)/bin/ptxas)
DIST_PTXAS ?=
DIST_FOLDER ?= $(BUILD)
DIST_NAME = dfc-$(VERSION)-linux-$(shell uname -m)

.PHONY: install dist wheel runtime-wheel

install: all
	@scripts/package/install '$(BUILD)' $(VERSION) '$(DESTDIR)$(PREFIX)' '$(INSTALL_PTXAS)'

dist: all
	@stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && mkdir -p '$(DIST_FOLDER)' && \
	    scripts/package/install '$(BUILD)' $(VERSION) "$$stage/$(DIST_NAME)" '$(DIST_PTXAS)' && \
	    tar -C "$$stage" --sort=name --owner=0 --group=0 --numeric-owner \
	        -czf '$(DIST_FOLDER)/$(DIST_NAME).tar.gz' $(DIST_NAME)
	@echo '$(DIST_FOLDER)/$(DIST_NAME).tar.gz'

# setup.py says what each holds.
pip_wheel = $(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-index --no-deps \
    --no-build-isolation --wheel-dir '$(DIST_FOLDER)' .

wheel: setup-test
	@$(MAKE) $(PARALLEL) -s all
	@DFC_BUILD='$(BUILD)' $(pip_wheel)
	@ls '$(DIST_FOLDER)'/dfc-$(VERSION)-*.whl

runtime-wheel: setup-test
	@DFC_RUNTIME_ONLY=1 $(pip_wheel)
	@ls '$(DIST_FOLDER)'/dfc_runtime-$(VERSION)-*.whl
