"""The commands of docs/tutorial.md work, and print what the page shows."""

import os
import sys
from pathlib import Path

import pytest
from harness import DFC, ROOT
from pages import DOCS, NEEDS_GPU, follow, matches

from benchmarks import toolchain

PAGE = "tutorial.md"
FROM_PYTORCH = f"python3 pool.py   {NEEDS_GPU}"
FROM_C = f"./main   {NEEDS_GPU}"


def set_up(dfc, library, driver):
    """Stands for the page's first section, with links to the build at hand."""
    prefix = dfc.folder / "prefix"
    links = {
        "bin/dfc": DFC,
        "include": ROOT / "runtime",
        "lib/libdfcrt.so": library,
        "lib/libcuda.so": driver,
    }
    for name, target in links.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).symlink_to(target)
    path = [prefix / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    return dfc.environment | {
        "PREFIX": str(prefix),
        "PATH": os.pathsep.join(map(str, path)),
        "CPATH": str(toolchain.cuda_include()),
    }


def test_the_commands_that_need_no_gpu(dfc, mock_driver):
    """The mock is only linked against."""
    ran = follow(PAGE, dfc.folder, set_up(dfc, DFC.parent / "libdfcrt.so", mock_driver))
    prompts = [line[2:] for line in (DOCS / PAGE).read_text().splitlines() if line[:2] == "$ "]
    first_lines = [command.splitlines()[0] for command in ran]
    assert [line for line in prompts if line not in first_lines] == [FROM_PYTORCH, FROM_C]


@pytest.mark.gpu
@pytest.mark.timeout(180)
def test_the_launch_from_pytorch(dfc, gpu_libraries, site):
    pytest.importorskip("torch")
    variables = set_up(dfc, *gpu_libraries) | {"PYTHONPATH": str(site)}
    assert follow(PAGE, dfc.folder, variables, until=FROM_PYTORCH)[-1] == FROM_PYTORCH


@pytest.mark.gpu
@pytest.mark.timeout(180)
def test_the_launch_from_c(dfc, gpu_libraries):
    assert follow(PAGE, dfc.folder, set_up(dfc, *gpu_libraries), until=FROM_C)[-1] == FROM_C


def test_only_an_ellipsis_hides_output():
    assert matches("a ... d\n...\nz\n", "a b c d\nx\ny\nz\n")
    assert not matches("a ...\n", "a b\nc\n")
    assert not matches("", "a warning\n")
