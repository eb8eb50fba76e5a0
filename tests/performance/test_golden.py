"""The examples against their golden artifacts: their meaning, decisions and code."""

import json

import pytest
from harness import ROOT, SHIPPED_EXAMPLES

GOLDEN = ROOT / "testdata/golden"


def llvm_of(path):
    return json.loads(path.read_text())["configuration"]["tools"]["llvm"]


def test_the_examples_compile_to_their_golden_artifacts(compiler):
    compiler.compile(*SHIPPED_EXAMPLES.glob("*.yaml"), "-o", "out")
    differences = compiler("diff", GOLDEN, "out", "--code", status=(0, 1))
    assert differences.returncode == 0, (
        f"{differences.stdout}{differences.stderr}If that is meant, run `make golden`."
    )
    if any(
        llvm_of(path) != llvm_of(compiler.folder / "out" / path.name) for path in GOLDEN.iterdir()
    ):
        pytest.skip("the decisions are the same, but the goldens' code is another LLVM's")
