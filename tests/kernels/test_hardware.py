"""The unit tests' hand-built kernels give on an sm_90a GPU what they give on the emulator."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import DFC, HAND_BUILT


@pytest.mark.gpu
@pytest.mark.parametrize("name", HAND_BUILT)
def test_hand_built_kernels(name):
    program = Path(DFC).parent / "tests" / "unit" / f"{name}_test"
    if not program.exists():
        pytest.skip("needs the unit tests beside dfc: make unit-tests")
    environment = {**os.environ, "DFC_TEST_DEVICE": "cuda"}
    result = subprocess.run([program], env=environment, capture_output=True, text=True, check=False)
    if "the GPU is not" in result.stdout + result.stderr:
        pytest.skip("needs an sm_90a GPU")
    assert result.returncode == 0, result.stdout + result.stderr
