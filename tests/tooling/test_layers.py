"""scripts/check_layers.py, on trees of one file."""

import subprocess
import sys

import pytest
from harness import ROOT


def check(folder, source, header):
    (folder / source).parent.mkdir(parents=True, exist_ok=True)
    (folder / source).write_text(f'#include <stdio.h>\n#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_layers.py", source]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return result.returncode, result.stderr


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("compiler/cost/a.c", "compiler/cost/b.h"),
        ("compiler/cost/a.c", "ir/support/b.h"),
        ("compiler/search/a.c", "compiler/search/nests/deep/b.h"),
        ("compiler/search/nests/a.c", "compiler/search/b.h"),
        ("runtime/a.c", "runtime/graph/b.h"),
        ("compiler/cost/a.c", "compiler/cost/constants.h"),
        ("cmd/tune/a.c", "compiler/cost/constants.h"),
    ],
)
def test_its_own_folder_and_those_below_may_be_included(tmp_path, source, header):
    assert check(tmp_path, source, header) == (0, "")


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("compiler/tile/a.c", "compiler/search/b.h"),
        ("compiler/tile/a.h", "compiler/workload/b.h"),
        ("compiler/emit/schedulers/a.c", "compiler/cost/b.h"),
        ("runtime/plan/a.c", "runtime/b.h"),
        ("runtime/a.c", "ir/support/b.h"),
        ("cmd/tune/a.c", "cmd/bench/b.h"),
        ("cmd/a.c", "tests/unit/b.h"),
        ("compiler/cost/a.c", "compiler/search/b.h"),
        ("compiler/search/a.c", "compiler/cost/constants.h"),
        ("compiler/cost/a.h", "compiler/cost/constants.h"),
    ],
)
def test_no_other_may(tmp_path, source, header):
    status, errors = check(tmp_path, source, header)
    assert status == 1 and errors.startswith(f"{source}:2: includes {header},")


def test_a_relative_path_is_followed(tmp_path):
    (tmp_path / "ir/layout").mkdir(parents=True)
    (tmp_path / "ir/layout/b.h").touch()
    status, errors = check(tmp_path, "ir/index/a.c", "../layout/b.h")
    assert status == 1 and "includes ir/layout/b.h," in errors


@pytest.mark.parametrize("folder", ["compiler/new", "compiler/cost/new"])
def test_a_folder_must_be_in_the_table(tmp_path, folder):
    status, errors = check(tmp_path, f"{folder}/a.c", "ir/support/b.h")
    assert status == 1 and f"{folder}/ is missing from LAYERS" in errors
