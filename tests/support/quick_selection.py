"""The list of GPU tests that `scripts/test-gpu --quick` runs."""

from harness import ROOT

_LINES = (ROOT / "tests/gpu/quick.txt").read_text().splitlines()
QUICK = [line for line in _LINES if line and not line.startswith("#")]


def selects(entry, test_id):
    return test_id == entry or test_id.startswith(f"{entry}[")
