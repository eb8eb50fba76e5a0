"""How the parts of a split fold pass between CTAs: in scaled f16, and by polling."""

import numpy as np
import pytest
import tensors
from harness import ROOT, edited, settings

ATTENTION = """\
dfc: 1
name: attend
consts: {ELEM: bf16, H: 64, E: 128}
inputs:
  q: ELEM[B, H, 16]
  k: ELEM[B, T, 16]
  v: ELEM[B, T, E]
  length: i32[B]
outputs:
  out: ELEM[B, H, E]
  lse: f32[B, H]
tasks: {b: B, h: H}
axes: {t: "length[b]", d: 16, e: E}
stages:
  - map: |
      s[t] = 0.25 * sum(d: q[b, h, d] * k[b, t, d])
      p[t] = softmax(t: s[t])
      out[b, h, e] = sum(t: ELEM(p[t]) * v[b, t, e])
      lse[b, h] = logsumexp(t: s[t])
workload:
  B: 8
  T: 4096
  length[b]: T - 300 * b
"""
PINS = {"policy": "capacity", "warps": 4, "tile.h": 64, "tile.t": 64}
LARGE = settings("--schedule", PINS)
SWAPPED = ["-DH=32", "-DE=256", *settings("--schedule", PINS | {"tile.h": 32, "orient": "swapped"})]
SMALL = [
    "-DH=7",
    "-DE=64",
    *settings("--schedule", PINS | {"tile.h": 8, "pipeline": "specialized"}),
]


def scheduler_line(compiler, text, *options):
    compiler.skip_bodies()
    compiler.compile(compiler.write(text), "--emit", "schedule", "-o", "out", *options)
    lines = (compiler.folder / "out/attend.schedule").read_text().splitlines()
    return next(line for line in lines if line.startswith("scheduler"))


def check_lengths(dfc, device, lengths, sms, options):
    program = dfc.write(ATTENTION)
    call = {"B": len(lengths), "T": max(lengths), "length": lengths}
    inputs = dfc.inputs_of(program, call, *(word for word in options if word.startswith("-D")))
    grid = ["--seed", 2, "--sms", sms] if device == "emu" else []
    report = dfc("check", program, "--inputs", inputs, "--device", device, *grid, *options).stdout
    assert "to be judged" not in report


@pytest.mark.parametrize(
    ("options", "lengths"),
    [([*LARGE, "-DELEM=f16"], [2900, 0, 200, 500]), (SWAPPED, [2300, 700, 130, 300])],
    ids=["plain", "swapped"],
)
def test_compact_parts_are_right_for_few_and_many(dfc, device, options, lengths):
    check_lengths(dfc, device, lengths, 64, options)


def test_compact_parts_keep_huge_tiny_and_infinite_values_apart(dfc, device):
    scales = np.array([1e30, 1e-30, 1.0]).reshape(3, 1, 1)
    values = tensors.rounded("bf16", scales * np.geomspace(1, 1e-4, 128) * np.ones((3, 900, 1)))
    values[2, 500, 3], values[2, 800, 77] = np.inf, np.nan
    inputs = {
        "q": tensors.Tensor.of("bf16", np.zeros((3, 64, 16))),
        "k": tensors.Tensor.of("bf16", np.zeros((3, 900, 16))),
        "v": tensors.Tensor.of("bf16", values),
        "length": tensors.Tensor.of("i32", [900] * 3),
    }
    out = dfc.run(dfc.write(ATTENTION), *LARGE, device=device, inputs=inputs)["out"].values
    np.testing.assert_array_equal(out, np.broadcast_to(values.mean(1, keepdims=True), out.shape))


@pytest.mark.parametrize(
    "edit",
    [
        ("out: ELEM", "out: f32"),
        ("= sum(t: ELEM(p[t]) * v[b, t, e])", "= exp(sum(t: ELEM(p[t]) * v[b, t, e]))"),
        ("softmax(t: s[t])", "s[t]"),
        ("workload:", "schedule: {batch_invariant: true}\nworkload:"),
    ],
    ids=["wide_result", "amplified", "no_softmax", "batch_invariant"],
)
def test_parts_stay_in_f32_where_their_rounding_could_show(compiler, edit):
    assert " vector=" not in scheduler_line(compiler, edited(ATTENTION, edit), *LARGE)


@pytest.mark.parametrize("options", [LARGE, SWAPPED], ids=["plain", "swapped"])
def test_large_parts_of_attention_are_compact(compiler, options):
    assert " vector=" in scheduler_line(compiler, ATTENTION, *options)


@pytest.mark.parametrize(("length", "polled"), [(4096, True), (65536, False)])
def test_only_a_short_workload_polls_its_parts(compiler, length, polled):
    text = edited(ATTENTION, ("T: 4096", f"T: {length}"))
    assert (" polls_parts" in scheduler_line(compiler, text, *SMALL)) == polled


@pytest.mark.parametrize("sms", [3, 64])
def test_polled_parts_are_right_and_leave_their_slots_clear(dfc, device, sms):
    """The emulator fails a kernel that leaves a counter set. One slice of the tile has no task."""
    check_lengths(dfc, device, [2500, 0, 90, 700], sms, SMALL)


def test_a_polled_part_of_zeros_or_nan_is_not_waited_for(dfc, device):
    values = tensors.Tensor.of("bf16", np.zeros((1, 600, 64)))
    values.bits[0, 300, 5] = 0xFFFF
    inputs = {
        "q": tensors.Tensor.of("bf16", np.zeros((1, 7, 16))),
        "k": tensors.Tensor.of("bf16", np.zeros((1, 600, 16))),
        "v": values,
        "length": tensors.Tensor.of("i32", [600]),
    }
    out = dfc.run(dfc.write(ATTENTION), *SMALL, device=device, inputs=inputs)["out"].values
    np.testing.assert_array_equal(out[0], np.broadcast_to(values.values[0, 300], (7, 64)))


def test_a_short_call_keeps_its_parts_small(compiler):
    """Tiles of several heads exchange less in each chunk, but take longer to merge."""
    workload = compiler.write(
        "{B: 3, PAGES: 200, MAX_PAGES: 68, scale: 0.1, length: [1074, 335, 689]}", "call.yaml"
    )
    sizes = ["-DHKV=8", "-DG=4", "-DPAGE=16", "--workload", workload]
    compiler.skip_bodies()
    compiler.compile(ROOT / "examples/serving/serve_short_decode.yaml", *sizes, "-o", "out")
    assert compiler.artifact("out/serve_short_decode.json")["schedule"]["tiles"]["h"]["size"] == 1


GATHERED_LATENT = """\
dfc: 1
name: attend
inputs: {q: "bf16[B, 128, 576]", kv: "f8e4m3[ROWS, 576]", unit: "f32[ROWS]", row: "i32[B, 2048]"}
outputs: {out: "bf16[B, 128, 512]"}
tasks: {b: B, h: 128}
axes: {t: 2048, d: 576, e: 512}
stages:
  - map: |
      c[t, d] = bf16(kv[row[b, t], d] * unit[row[b, t]])
      p[t] = softmax(t: 0.05 * sum(d: q[b, h, d] * c[t, d]))
      out[b, h, e] = sum(t: bf16(p[t]) * c[t, e])
workload:
  B: 48
  ROWS: 200000
  row[b, t]: (b * 4099 + t * 97) % ROWS
"""


def test_the_merges_that_a_cta_owes_leave_the_registers_to_its_fold(compiler):
    compiler.compile(compiler.write(GATHERED_LATENT), "-o", "out")
    artifact = compiler.artifact("out/attend.json")
    assert artifact["scheduler"]["policy"] == "capacity"
    assert artifact["resources"]["spill_bytes"] <= 16
