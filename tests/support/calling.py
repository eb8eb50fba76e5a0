"""Builds C programs that launch kernels, for a real driver or the mock."""

import os
import subprocess

from harness import EXAMPLES, ROOT

from benchmarks import toolchain

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
TWO_CONTEXTS = ROOT / "tests/gpu/two_contexts.c"
TIMES = """\
dfc: 1
name: times
inputs:
  x: f32[N]
  factor: f32
outputs:
  y: f32[N]
tasks:
  i: N
stages:
  - map: |
      y[i] = x[i] * factor
workload:
  N: 1000
  factor: 2
"""


def build_c_program(source, folder, library, driver):
    """Builds it as docs/calling.md does, with the generated headers in `folder`."""
    program = folder / source.stem
    includes = ["-I", folder, "-I", ROOT / "runtime", "-isystem", toolchain.cuda_include()]
    paths = [f"-Wl,-rpath,{path.parent}" for path in (library, driver)]
    links = [library, driver, *paths, "-Wl,--disable-new-dtags", "-ldl", "-lm"]
    flags = ["-std=c99", *STRICT, *os.environ.get("DFC_TEST_CFLAGS", "").split()]
    toolchain.run("cc", *flags, *includes, source, *links, "-o", program)
    return program


def run_c_program(source, folder, library, driver):
    program = build_c_program(source, folder, library, driver)
    return subprocess.run([program], cwd=folder, capture_output=True, text=True, timeout=60)


def run_example(dfc, library, driver, *options):
    dfc("compile", EXAMPLES / "gqa_decode.yaml", "-o", ".", *options)
    return run_c_program(EXAMPLES / "gqa_decode.c", dfc.folder, library, driver)
