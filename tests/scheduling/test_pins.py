"""A pin is obeyed or refused, and never ignored."""

import json

import pytest

PRODUCT = """dfc: 1
name: product
consts: {ELEM: bf16, N: 128, K: 256}
inputs:
  a: ELEM[N, K]
  b: ELEM[N, K]
outputs:
  y: f32[N, N]
tasks: {i: N, j: N}
axes: {k: K}
stages:
  - map: |
      y[i, j] = sum(k: a[i, k] * b[j, k])
"""


@pytest.mark.parametrize(
    "pin, options, reason",
    [
        ("multicast=2", ["-DK=203"], "TMA can copy no load"),
        ("multiply=wgmma", ["-DELEM=f32"], "one 8- or 16-bit type"),
        ("multiply=mma.sync", ["--schedule=tile.k=3"], "no multiple of 16"),
    ],
)
def test_a_pin_that_cannot_be_obeyed_is_refused(dfc, pin, options, reason):
    errors = dfc("compile", dfc.write(PRODUCT), f"--schedule={pin}", *options, status=1).stderr
    assert f"{pin} is not possible" in errors
    assert reason in errors


def test_the_search_does_not_rule_a_pinned_policy_out(dfc, tmp_path):
    options = ["-DN=4096", "-DK=4096", "--schedule=policy=capacity", "-o", tmp_path]
    dfc("compile", dfc.write(PRODUCT), *options)
    assert json.loads((tmp_path / "product.json").read_text())["scheduler"]["policy"] == "capacity"
