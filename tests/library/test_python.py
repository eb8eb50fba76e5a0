"""The Python package, installed from its wheel. tests/gpu/test_package.py has what needs a GPU."""

import os
import re
import subprocess
import sys

import pytest
from harness import DFC, EXAMPLES, ROOT

CHECKS = ROOT / "tests/support/package_checks.py"

# One worker builds the wheel once for all of them.
pytestmark = pytest.mark.xdist_group("wheel")


@pytest.mark.parametrize("check", re.findall(r"def (check_\w+)", CHECKS.read_text()))
def test_on_the_mock_driver(site, mock_gpu, dfc, check):
    paths = os.pathsep.join([str(site), str(ROOT)])
    environment = os.environ | dfc.environment | {"PYTHONPATH": paths, "DFC": str(DFC)}
    command = [sys.executable, CHECKS, check]
    result = subprocess.run(
        command, cwd=dfc.folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_the_runtimes_wheel_is_typed_and_stands_alone(site, dfc):
    assert (site / "dfc/py.typed").exists() and (site / "dfc/_native.pyi").exists()
    version = dfc("--version").stdout.split()[1]
    assert {path.name for path in site.iterdir()} == {"dfc", f"dfc_runtime-{version}.dist-info"}
    assert "Requires-Dist" not in next(site.glob("*/METADATA")).read_text()


@pytest.mark.parametrize("step", [["-DQ=1"], ["--arg=Q=70"]], ids=["decode", "prefill"])
def test_the_llama_examples_attention(dfc, device, step):
    """At the sizes of the GPU test's model."""
    program = EXAMPLES / "llama/attention.yaml"
    dfc.check(program, "-DHKV=2", "-DD=64", *step, device=device)
