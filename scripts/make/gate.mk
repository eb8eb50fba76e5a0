# The gate of docs/benchmarks.md. CASES takes a subset, and BASELINE names another dfc to compare
# with in place of the record.

gate_command = $(PYTHON) -m benchmarks.gate --dfc $(BUILD)/dfc $(foreach case,$(CASES),'$(case)')

.PHONY: gate gate-record

gate: setup-test
	@$(MAKE) $(PARALLEL) -s all
	@$(gate_command) $(if $(BASELINE),--baseline '$(BASELINE)')

gate-record: setup-test
	@$(MAKE) $(PARALLEL) -s all
	@$(gate_command) --write
