"""The quick selection of GPU tests names tests that exist, and uses every hardware operation."""

import ast
import os
import re
import subprocess
import sys

from harness import DFC, HAND_BUILT, ROOT
from quick_selection import QUICK, selects

# It keeps each kernel's PTX. Only the hand-built kernels, and the one that finds the native target,
# are assembled; any other test ends there, which saves most of the time.
KEEPING_PTXAS = """\
ptx=${!#}
[[ $ptx == *.ptx ]] || exec "$real" "$@"
cp "$ptx" "$(mktemp -p "$(dirname "$0")" XXXXXX.ptx)"
grep -qE '[.]entry (rig|scale)\\b' "$ptx" && exec "$real" "$@"
exit 1"""
PLACEHOLDERS = {"<if>": r"(@\S+ )?", "<element>": r"\w+", "<vector>": r"(v\d\.)?\w+"}


def pytest_output(*arguments, **options):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-m", "quick", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options).stdout


def hardware_templates():
    """The PTX of each row of codegen/hardware.c, as a list of its instructions."""
    command = ["cc", "-E", "-P", "-I", ROOT, ROOT / "codegen/hardware.c"]
    table = subprocess.check_output(command, text=True).partition("operations[] =")[2]
    literals = re.findall(r'(?:"(?:\\.|[^"\\])*"\s*)+', table.partition("\n};")[0])
    rows = (ast.literal_eval(f"({literal})").splitlines() for literal in literals)
    return [[line for line in row if line.endswith(";") and line[0] != "."] for row in rows]


def pattern_of(template):
    parts = re.split(r"(<[^>]*>)", template)
    return re.compile(
        "".join(PLACEHOLDERS.get(x, ".*") if x.startswith("<") else re.escape(x) for x in parts)
    )


def take_instructions(folder, wanted=""):
    """Of the kept PTX files that contain `wanted`. Registers lose their numbers."""
    lines = set()
    for path in folder.glob("*.ptx"):
        text = re.sub(r"(%[a-z]{1,2})\d+", r"\1", path.read_text())
        if wanted in text:
            lines.update(line.strip("{} \t") for line in text.splitlines())
        path.unlink()
    return lines


def test_every_entry_names_a_test():
    """Modules that need PyTorch may not be collected, so there the function's name must do."""
    collected = pytest_output("--collect-only", "--verbosity=-1").splitlines()
    modules = {test_id.partition("::")[0] for test_id in collected}
    for entry in QUICK:
        module, _, name = entry.partition("[")[0].partition("::")
        if module.startswith("tests/gpu/") and module not in modules:
            assert f"def {name}(" in (ROOT / module).read_text(), entry
        else:
            assert any(selects(entry, test_id) for test_id in collected), entry


def test_its_kernels_use_every_hardware_operation(compiler, mock_gpu):
    """The mock driver passes for an H100, so the tests compile what they would for one."""
    compiler.wrap_ptxas(KEEPING_PTXAS)
    environment = os.environ | compiler.environment
    for name in HAND_BUILT:
        program = DFC.parent / f"tests/unit/{name}_test"
        subprocess.run([program], env=environment, capture_output=True, check=True)
    used = take_instructions(compiler.folder, ".target sm_90a")
    others = ["--ignore=tests/gpu", "--ignore=tests/kernels/test_hardware.py", "--tb=no"]
    pytest_output(*others, f"--basetemp={compiler.folder / 'tests'}", env=environment)
    used |= take_instructions(compiler.folder)

    rows = hardware_templates()
    assert len(rows) > 100
    patterns = {template: pattern_of(template) for row in rows for template in row}
    assert [x for x, pattern in patterns.items() if not any(map(pattern.fullmatch, used))] == []
