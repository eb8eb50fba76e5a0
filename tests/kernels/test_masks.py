"""Triangular products and plainly written attention, with ranges or with masks."""

import json

import pytest
from harness import edited

PRODUCT = """\
dfc: 1
name: product
inputs: {{a: "bf16[N, N]", b: "bf16[N, N]"}}
outputs: {{c: "f32[N, N]"}}
tasks: {{i: N, j: N}}
axes: {{k: {range}}}
stages:
  - map: |
      c[i, j] = sum(k: {term})
assume: N % 8 == 0
workload: {{N: 4096}}
"""
TRIANGLES = {
    "whole_term": "where(j <= k <= i, a[i, k] * b[k, j], 0)",
    "each_factor": "where(k > i, 0, a[i, k]) * where(k - j >= 0, b[k, j], 0)",
    "multiplied": "a[i, k] * b[k, j] * (k < i + 1) * (j <= k)",
}


def design(dfc, program, *options):
    dfc("compile", program, "-o", "out", *options)
    (path,) = (dfc.folder / "out").glob("*.json")
    found = json.loads(path.read_text())
    products = [entry for entry in found["operations"] if entry["kind"] == "contraction"]
    return [entry["instruction"] for entry in products], found["scheduler"]["features"]


def test_each_factor_carries_its_own_bound(dfc, device):
    program = dfc.write(PRODUCT.format(range="j .. i + 1", term="a[i, k] * b[k, j]"))
    (instruction,), _ = design(dfc, program)
    assert "mma" in instruction
    dfc.check_call(program, {"N": 328}, device=device)


@pytest.mark.parametrize("name", TRIANGLES)
def test_masks_become_ranges(dfc, device, name):
    wanted = design(dfc, dfc.write(PRODUCT.format(range="j .. i + 1", term="a[i, k] * b[k, j]")))
    program = dfc.write(PRODUCT.format(range="N", term=TRIANGLES[name]))
    assert design(dfc, program) == wanted
    dfc.check_call(program, {"N": 200}, device=device)


@pytest.mark.parametrize(
    "term",
    [
        "where(i - 40 < k < i + 9, a[i, k] * b[k, j], 0)",
        "where(N - k <= i, a[i, k], 0) * b[k, j]",
        "where(k <= i, a[i, k], 1) * b[k, j]",
        "where(k <= i or k > j, a[i, k], 0) * b[k, j]",
    ],
)
def test_other_masks_are_right(dfc, device, term):
    dfc.check_call(dfc.write(PRODUCT.format(range="N", term=term)), {"N": 200}, device=device)


ATTENTION = """\
dfc: 1
name: attention
consts: {{D: 32}}
inputs: {{q: "f16[H, T, D]", k: "f16[H, T, D]", v: "f16[H, T, D]"}}
outputs: {{out: "f16[H, T, D]"}}
tasks: {{h: H, i: T}}
axes: {{j: T, d: D}}
stages:
  - map: |
      s[j] = sum(d: q[h, i, d] * k[h, j, d]) / sqrt(D)
      score[j] = {score}
      e[j] = exp(score[j] - max(j: score[j]))
      out[h, i, d] = sum(j: f16({weight}) * v[h, j, d])
workload: {{H: 128, T: 2048}}
"""


@pytest.mark.parametrize(
    ("score", "weight", "longest_mean"),
    [
        ("s[j]", "e[j] / sum(j: e[j])", 2048),
        ("where(j <= i, s[j], -inf)", "e[j] * (1 / sum(j: e[j]))", 1200),
        ("s[j] + where(j > i, -inf, 0)", "e[j] / sum(j: e[j])", 1200),
    ],
)
def test_plain_attention_takes_one_pass(dfc, device, score, weight, longest_mean):
    program = dfc.write(ATTENTION.format(score=score, weight=weight))
    instructions, features = design(dfc, program)
    assert len(instructions) == 2
    assert features["length_mean"] <= longest_mean
    dfc.check_call(program, {"H": 1, "T": 300}, device=device)


def test_a_padding_mask_becomes_a_length(dfc, device):
    text = ATTENTION.format(score="where(j < length[h], s[j], -inf)", weight="e[j] / sum(j: e[j])")
    program = dfc.write(edited(text, ("inputs: {", 'inputs: {length: "i32[H]", ')))
    dfc.check_call(program, {"length": [300, 1, 140], "T": 200}, device=device)


@pytest.mark.parametrize("test", ["k <= limit", "k - i < limit", "k < -limit - 1"])
@pytest.mark.parametrize("limit", [2**63 - 1, 5])
def test_a_limit_at_an_end_of_i64_does_not_wrap(dfc, device, test, limit):
    text = PRODUCT.format(range="N", term=f"where({test}, a[i, k], 0) * b[k, j]")
    program = dfc.write(text.replace("inputs: {", "inputs: {limit: i64, "))
    dfc.check(
        program, "--arg=N=64", f"--arg=limit={limit}", "--schedule=nests=whole", device=device
    )
