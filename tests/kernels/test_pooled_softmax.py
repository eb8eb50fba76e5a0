"""A softmax that shares its maximum or its total with other terms still takes one pass."""

import numpy as np
import pytest
import tensors
from harness import assert_close, edited

SINK = """\
dfc: 1
name: sink
inputs:
  q: f16[B, 8, 32]
  k: f16[B, T, 32]
  v: f16[B, T, 32]
  bias: f32[B, T]
  sink: f32[8]
  length: i32[B]
outputs:
  out: f16[B, 8, 32]
tasks: {b: B, g: 8}
axes: {t: "length[b]", d: 32}
stages:
  - map: |
      s[t] = sum(d: q[b, g, d] * k[b, t, d]) / 4 + bias[b, t]
      m = max(max(t: s[t]), sink[g])
      e[t] = exp(s[t] - m)
      total = sum(t: e[t]) + exp(sink[g] - m)
      out[b, g, d] = sum(t: f16(e[t] / total) * v[b, t, d])
workload: {B: 64, T: 4096, "length[b]": 64 * b}
"""

SPELLINGS = {
    "divided_first": [],
    "in_the_total_only": [("max(max(t: s[t]), sink[g])", "max(t: s[t])")],
    "tempered": [
        ("exp(s[t] - m)", "exp2(1.5 * s[t] - 1.5 * max(t: s[t]))"),
        ("f16(e[t] / total) * v[b, t, d])", "f16(e[t]) * v[b, t, d]) / max(total, 0.1)"),
    ],
    "masked_twice": [
        ("max(max(t: s[t]), sink[g])", "max(t: where(bias[b, t] == 0, s[t], -inf))"),
        ("exp(s[t] - m)", "where(bias[b, t] == 0, exp(s[t] - m), 0)"),
        ("sum(t: e[t]) + exp(sink[g] - m)", "max(sum(t: e[t]), 1e-9)"),
    ],
    "by_logsumexp": [("e[t] / total", "exp(s[t] - logsumexp(t: s[t]))")],
}


def schedule_of(dfc, program):
    assert not dfc("compile", program, "-o", "out", "--emit", "schedule").stderr
    return next((dfc.folder / "out").glob("*.schedule")).read_text()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_sink_takes_no_second_pass(dfc, device, spelling):
    program = dfc.write(edited(SINK, *SPELLINGS[spelling]) + "schedule: {nests: whole}\n")
    text = schedule_of(dfc, program)
    assert text.count(" product ") == 2 and "looped=" not in text

    random = np.random.default_rng(0)
    bias = np.zeros((5, 150))
    bias[1], bias[2, :100], bias[3, 7] = -np.inf, -np.inf, np.nan
    inputs = {
        name: tensors.Tensor.of("f16", random.normal(size=(5, rows, 32)))
        for name, rows in (("q", 8), ("k", 150), ("v", 150))
    } | {
        "bias": tensors.Tensor.of("f32", bias),
        "sink": tensors.Tensor.of("f32", [-np.inf, -30, 0, 1, 3, 5, 8, 300]),
        "length": tensors.Tensor.of("i32", [150, 70, 131, 20, 0]),
    }
    got = dfc.run(program, device=device, inputs=inputs)["out"]
    assert_close(got, dfc.run(program, inputs=inputs)["out"].values, 5e-3)


PREFIX = """\
dfc: 1
name: prefix
inputs:
  q: bf16[B, 4, 64]
  shared: bf16[U, 64]
  k: bf16[B, T, 64]
  length: i32[B]
outputs:
  out: bf16[B, 4, 64]
tasks: {b: B, g: 4}
axes: {u: U, t: "length[b]", d: 64}
stages:
  - map: |
      a[u] = sum(d: q[b, g, d] * shared[u, d]) / 8
      s[t] = sum(d: q[b, g, d] * k[b, t, d]) / 8
      m = max(max(u: a[u]), max(t: s[t]))
      total = sum(u: exp(a[u] - m)) + sum(t: exp(s[t] - m))
      out[b, g, d] = (sum(u: bf16(exp(a[u] - m) / total) * shared[u, d])
                      + sum(t: bf16(exp(s[t] - m) / total) * k[b, t, d]))
workload: {B: 256, U: 32768, T: 300, length: 300}
"""


def test_two_ranges_under_one_maximum_get_a_nest_each(dfc, device):
    program = dfc.write(PREFIX)
    dfc.check_call(program, {"B": 3, "U": 150, "T": 40, "length": [40, 0, 7]}, device=device)
    text = schedule_of(dfc, program)
    assert text.count("reduces [") == 2 and text.count(" product ") == 4


def test_weights_that_pass_through_shared_memory_do_not_serialize_the_products(dfc):
    """Two warpgroups share 64 rows, so each needs the other's weights. ptxas would warn."""
    edits = [("[B, 8, 32]\n  k", "[B, 64, 128]\n  k"), ("[B, 8, 32]", "[B, 64, 128]")]
    text = edited(SINK, *edits, ("f32[8]", "f32[64]"), ("g: 8", "g: 64"), ("d: 32", "d: 128"))
    pins = "schedule: {multiply: wgmma, orient: plain, warps: 8, tile: {t: 64, g: 64}}\n"
    assert "overlap=deferred" in schedule_of(dfc, dfc.write(text.replace("T, 32", "T, 128") + pins))


@pytest.mark.parametrize("top", ["max(g, t: s[g, t])", "max(max(g, t: s[g, t]), 1)"])
def test_weights_under_a_maximum_of_many_rows_are_divided_before_an_f16_rounds_them(
    dfc, device, top
):
    program = dfc.write(f"""\
        dfc: 1
        name: wide_maximum
        inputs: {{q: "f16[8, 32]", k: "f16[100, 32]"}}
        outputs: {{out: "f32[8, 32]"}}
        axes: {{g: 8, t: 100, d: 32}}
        stages:
          - map: |
              s[g, t] = sum(d: q[g, d] * k[t, d]) / 4 - 4 * g
              e[g, t] = exp(s[g, t] - {top})
              out[g, d] = sum(t: f16(e[g, t] / sum(t: e[g, t])) * k[t, d])
        """)
    dfc.check(program, device=device)


def test_a_short_window_with_a_sink_does_not_spill(dfc):
    program = dfc.write("""\
        dfc: 1
        name: window
        inputs: {x: "bf16[T, 80, 64]", sink: "bf16[64]", first: "i32[B + 1]"}
        outputs: {out: "bf16[T, 64, 64]"}
        tasks: {b: B, h: 64, i: "first[b] .. first[b + 1]"}
        axes: {t: "first[b] .. first[b + 1]", d: 64}
        stages:
          - map: |
              raw[t] = sum(d: x[i, h, d] * x[t, 64 + h // 8, d]) * 0.125
              s[t] = where(t <= i and i - t < 128, raw[t], -inf)
              m = max(sink[h], max(t: s[t]))
              e[t] = exp(s[t] - m)
              total = sum(t: e[t]) + exp(sink[h] - m)
              out[i, h, d] = sum(t: bf16(e[t]) * x[t, 72 + h // 8, d]) / total
        workload: {T: 8192, first: [0, 3000, 4000, 8192]}
        """)
    assert not dfc("compile", program).stderr
