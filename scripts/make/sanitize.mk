# `make sanitize`: the tests, with everything built under the address and undefined-behaviour
# sanitizers in a folder of its own. `make sanitize-quick` is the part that CI runs.

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

# A report must not pass for the status 1 that a test expects. The tests link their C programs with
# DFC_TEST_CFLAGS, and preload a library of their own.
sanitized_test = ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1:verify_asan_link_order=0 \
    LSAN_OPTIONS=print_suppressions=0:suppressions=$(CURDIR)/tests/mock/leaks.supp \
    UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 DFC_TEST_CFLAGS='$(SANITIZERS)' \
    PYTEST_ADDOPTS="$(1) $$PYTEST_ADDOPTS" \
    $(MAKE) BUILD=$(BUILD)/sanitize CFLAGS='-Og -g1 $(SANITIZERS)' test

QUICK_UNIT_TESTS := driver launch_cuda launch_prepare trace
QUICK_TESTS := library/test_calling release/test_compatibility language/test_errors \
    compile/test_faults commands/test_tensor_files
# What is installed, the wheel included, is linked without the sanitizers.
UNSANITIZED_TESTS := release/test_installing library/test_python

.PHONY: sanitize sanitize-quick

sanitize:
	@+$(call sanitized_test,$(UNSANITIZED_TESTS:%=--ignore=tests/%.py))

sanitize-quick:
	@+$(call sanitized_test,$(QUICK_TESTS:%=tests/%.py)) \
	    UNIT_TESTS='$(QUICK_UNIT_TESTS:%=$(BUILD)/sanitize/tests/unit/%_test)'
