"""Whole programs on a real GPU: C callers, dfc bench, and dfc under compute-sanitizer."""

import json
import shutil
import subprocess

import pytest
from calling import TIMES, TWO_CONTEXTS, run_c_program, run_example
from harness import DFC, EXAMPLES

pytestmark = pytest.mark.gpu


def test_the_c_example(dfc, gpu_libraries):
    result = run_example(dfc, *gpu_libraries, "--target", "native")
    assert (result.returncode, result.stdout) == (0, "out[0, 0, 0] is 0.5\n"), result.stderr


def test_one_kernel_in_two_contexts_with_an_f32_scalar(dfc, gpu_libraries):
    dfc("compile", dfc.write(TIMES), "-o", ".", "--target", "native")
    result = run_c_program(TWO_CONTEXTS, dfc.folder, *gpu_libraries)
    assert result.stdout.split() == ["512", "64", "8", "1"], result.stderr


def test_bench_runs_every_floor_kernel(dfc):
    result = dfc("bench", EXAMPLES / "rmsnorm.yaml", "--arg", "ROWS=1024", "--json")
    report = json.loads(result.stdout)
    assert report["bytes"]["read"] == 1025 * 8192 * 2
    assert report["read_floor"]["ratio"] > 0 and report["copy_floor"]["ratio"] > 0


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))
def test_memcheck_is_clean(tmp_path, name):
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        pytest.skip("needs compute-sanitizer")
    check = [DFC, "check", EXAMPLES / f"{name}.yaml", "--device", "cuda", "--cache-dir", tmp_path]
    if (small := EXAMPLES / "small" / f"{name}.yaml").exists():
        check += ["--workload", small]
    command = [sanitizer, "--tool", "memcheck", "--error-exitcode", "9", *check]
    result = subprocess.run(command, capture_output=True, text=True, timeout=50)
    if "Device not supported" in result.stdout:
        pytest.skip("compute-sanitizer does not support this device")
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    assert "ERROR SUMMARY: 0 errors" in result.stdout
