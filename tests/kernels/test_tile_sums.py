"""A `+=` of a product is summed over the tile of a task, in the loop that feeds other products."""

import pytest
from harness import ROOT, edited, settings

BACKWARD = (ROOT / "benchmarks/suite/cases/train_attention_bwd.yaml").read_text()
BACKWARD += "workload: {S: 150}\n"
FULL = ["-DB=16", "-DH=12", "-DD=64", "-DS=1024"]
SMALL = ["-DB=1", "-DH=1", "-DD=64"]
TILES = {"tile.j": 128, "tile.i": 64}
GROUPED = """\
dfc: 1
name: grouped
inputs: {q: "bf16[G, S, D]", k: "bf16[S, D]"}
outputs: {dk: "f32[S, D]"}
inouts: {dq: "f32[G, S, D]"}
tasks: {j: S}
axes: {g: G, i: S, d: D}
stages:
  - map: |
      w[g, i] = bf16(tanh(sum(d: q[g, i, d] * k[j, d]) / 8))
      dk[j, d] = sum(g, i: w[g, i] * q[g, i, d])
      dq[g, i, d] += k[j, d] * w[g, i] if i % 3 != 0
workload: {S: 70}
"""
PROGRAMS = {
    "by_warpgroups": (BACKWARD, SMALL, TILES),
    "swapped": (BACKWARD, SMALL, {"tile.j": 64, "tile.i": 64, "orient": "swapped"}),
    "by_warps": (BACKWARD, [*SMALL, "-DD=32"], {"multiply": "mma.sync"}),
    "some_keys": (edited(BACKWARD, ("j: S}", "j: 3 .. S - 5}")), SMALL, TILES),
    "grouped": (GROUPED, ["-DG=2", "-DD=32"], {"tile.j": 64}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_sums_of_tiles_add_up(dfc, device, name):
    text, sizes, pins = PROGRAMS[name]
    program, options = dfc.write(text), [*sizes, *settings("--schedule", pins)]
    dfc.check(program, *options, device=device)
    dfc("compile", program, *options, "--emit=index", "-o", "out")
    (listing,) = (dfc.folder / "out").glob("*.index")
    fold = listing.read_text().partition("fold over")[2].partition("\nmap")[0]
    assert "once for all j" in fold


def test_the_backward_pass_of_attention_makes_its_scores_once(dfc, compiler):
    compiler.skip_bodies()
    compiler.compile(dfc.write(BACKWARD), *FULL, "-o", "out")
    artifact = compiler.artifact("out/train_attention_bwd.json")
    (main,) = [nest for nest in artifact["nests"]["kernels"] if "k" in nest["reads"]]
    assert main["writes"] == ["dk", "dv", "dq"]
    assert "out" not in main["reads"]
