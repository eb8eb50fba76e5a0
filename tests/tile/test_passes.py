"""Each pass, from text to text.

A folder of testdata/tile/ has the name of a pass, and holds its inputs: Tile IR, or programs for
`build`. Beside each is the output that it should give, less the declarations, which no pass
changes. `make expected` rewrites those.
"""

import os
import re

import pytest
from harness import ROOT
from tile_opt import CASES, tile_opt

PASSES = ["build", *re.findall(r'\{"(\w+)",', (ROOT / "compiler/tile/passes.c").read_text())]
INPUTS = {
    name: sorted((CASES / name).glob("*.yaml" if name == "build" else "*.tile")) for name in PASSES
}


def test_every_pass_has_cases():
    assert len(INPUTS) > 1 and [name for name, paths in INPUTS.items() if len(paths) < 2] == []


@pytest.mark.parametrize(
    "path",
    [path for paths in INPUTS.values() for path in paths],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_pass(path):
    name = path.parent.name
    result = tile_opt("build", path) if name == "build" else tile_opt("passes", path, "-p", name)
    _, output = re.split(r"(?m)^scheduler .*\n", result.stdout)
    expected = path.with_suffix(".expected")
    if "DFC_REWRITE_EXPECTED" in os.environ:
        expected.write_text(output)
    assert output == expected.read_text()
