"""An infinity or a NaN reaches the tasks that have it in range, and no others of their tile."""

import re

import pytest
from harness import settings

TRIANGLE = """\
dfc: 1
name: triangle
inputs: {{a: "{type}[N, N]", b: "{type}[N, N]"}}
outputs: {{c: "f32[N, N]"}}
tasks: {{i: N, j: N}}
axes: {{k: {range}}}
stages:
  - map: |
      c[i, j] = sum(k: a[i, k] * b[k, j])
assume: N % 16 == 0
workload:
  N: 2048
  a[i, k]: where(k == 21 and i % 5 == 0, {poison}, (i + k) % 3 + 1)
  b[k, j]: where(k == 77 and j % 3 == 0, {poison}, (j * k) % 5 - 2)
"""

ATTENTION = """\
dfc: 1
name: attention
consts: {{D: {width}}}
inputs: {{q: "bf16[H, Q, D]", k: "bf16[H, T, D]", v: "{values}[H, T, D]"}}
outputs: {{out: "f32[H, Q, D]"}}
tasks: {{h: H, i: Q}}
axes: {{t: "{low} .. T - Q + i + 1", d: D}}
stages:
  - map: |
      s[t] = sum(d: q[h, i, d] * k[h, t, d]) / 8
      e[t] = exp(s[t] - max(t: s[t]))
      out[h, i, d] = sum(t: bf16(e[t]) * {value}) / sum(t: e[t])
workload:
  H: 64
  Q: {queries}
  T: 4096
  v[h, t, d]: where((t == 5 and d < 3) or (t == T - 3 and d > 60), nan, (t + d) % 7 - 3)
"""

PINS = [{}, {"multiply": "mma.sync"}, {"orient": "swapped"}, {"pipeline": "async"}]


@pytest.mark.parametrize("pins", PINS, ids=str)
@pytest.mark.parametrize("bounds", ["i + 1", "j .. N", "j .. i + 1"])
def test_a_triangular_product(dfc, device, bounds, pins):
    program = dfc.write(TRIANGLE.format(type="bf16", range=bounds, poison="inf"))
    dfc.check_call(program, {"N": 144}, *settings("--schedule", pins), device=device)


def test_a_triangular_product_of_8_bit_floats(dfc, device):
    program = dfc.write(TRIANGLE.format(type="f8e4m3", range="i + 1", poison="nan"))
    dfc.check_call(program, {"N": 144}, device=device)


def attend(dfc, device, sizes, pins, **parts):
    parts = {
        "values": "bf16",
        "value": "v[h, t, d]",
        "low": 0,
        "queries": 4096,
        "width": 64,
    } | parts
    program = dfc.write(ATTENTION.format(**parts))
    dfc.check_call(program, {"H": 1} | sizes, *settings("--schedule", pins), device=device)


@pytest.mark.parametrize("pins", PINS, ids=str)
@pytest.mark.parametrize("low", [0, "max(T - Q + i - 290, 0)"])
def test_causal_attention(dfc, device, low, pins):
    attend(dfc, device, {"Q": 140, "T": 400}, pins, low=low)


@pytest.mark.parametrize("values", ["bf16", "f8e4m3"])
def test_a_few_queries_whose_range_is_split(dfc, device, values):
    attend(dfc, device, {"Q": 8, "T": 700}, {}, queries=8, values=values, value="bf16(v[h, t, d])")


@pytest.mark.parametrize("width", [128, 256])
@pytest.mark.parametrize("low", [0, "max(T - Q + i - 200, 0)"])
def test_attention_whose_products_overlap(dfc, device, low, width):
    pins = {"multiply": "wgmma", "orient": "plain", "waves": "interwave", "policy": "cyclic"}
    attend(
        dfc,
        device,
        {"Q": 130, "T": 330},
        pins | {"tile.i": 128, "tile.t": 32},
        low=low,
        width=width,
    )


@pytest.mark.parametrize(
    ("start", "keep"), [("lowest", "exp(m - top)"), ("-inf", "where(m == top, 1, exp(m - top))")]
)
def test_a_task_whose_range_starts_in_a_later_chunk(dfc, device, start, keep):
    """Its masked scores meet a maximum that is still at its start."""
    stages = f"""\
  - partial:
      over: t
      state: {{m: {start}, l: 0}}
      body: |
        s[t] = sum(d: q[h, i, d] * k[h, t, d]) * 0.125
        top = max(m, max(t: s[t]))
        l = l * {keep} + sum(t: exp(s[t] - top))
        m = top
  - finalize: |
      out[h, i, d] = 1 / l
"""
    text = ATTENTION.format(values="bf16", value="", low="i", queries=4096, width=64)
    program = dfc.write(re.sub(r"(?s)  - map.*(?=workload)", stages, text))
    pins = settings("--schedule", {"tile.i": 64, "tile.t": 32})
    dfc.check_call(program, {"H": 1, "Q": 70, "T": 150}, *pins, device=device)


def test_a_shared_factor_that_the_kernel_computes(dfc, device):
    attend(dfc, device, {"Q": 70, "T": 150}, {}, value="bf16(v[h, t, d] / sum(d: abs(k[h, t, d])))")
