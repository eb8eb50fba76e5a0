"""Levels packed into bytes or words: their conversion, and their way to the tensor cores."""

import json
import re

import numpy as np
import pytest
from harness import edited, settings
from schedules import pins

NIBBLE = "((u[i // 2] >> (i % 2 * 4)) & 15)"
LEVELS = {
    "nibble": f"{NIBBLE} - 8",
    "high_first": "(u[i // 2] >> (4 - i % 2 * 4)) & 15",
    "signed_nibble": "i8(b[i // 2] << (4 - i % 2 * 4)) >> 4",
    "two_bits": "((u[i // 4] >> (i % 4 * 2)) & 3) - 1",
    "three_bits_of_a_word": "(w[i // 8] >> (i % 8 * 3 + 7)) & 7",
    "interleaved": "((w[i // 8] >> (i % 2 * 16 + i % 8 // 2 * 4)) & 15) - 8",
    "top_of_a_word": "w[i] >> 27",
    "top_of_a_signed_byte": "b[i] >> 3",
    "sign_and_more": "(b[i] >> 4) & 63",
    "one_byte_apart": "(u[i // 2 * 3] >> (i % 2 * 4)) & 15",
    "signed_byte": "b[i]",
    "byte": "u[i]",
    "centred_byte": "u[i] - 128",
    "far_offset": f"{NIBBLE} + 241",
    "upper_bits_apart": f"({NIBBLE} | (w[i // 16] >> (i % 16 * 2) & 3) << 4) - 32",
    "zero_point": f"{NIBBLE} - (w[i // 32] & 15) - 1",
    "byte_zero_point": "u[i] - u[i // 32]",
    "wide_difference": "f32(u[i]) - b[i // 32]",
}
DEQUANTIZE = """\
dfc: 1
name: dequantize
consts: {ELEM: bf16, N: 4096}
inputs:
  u: u8[2 * N]
  b: i8[N]
  w: i32[N]
  s: ELEM[N]
outputs:
  wide: f32[N]
  y: ELEM[4, N]
tasks: {i: N}
stages:
  - map: |
      level = LEVEL
      wide[i] = level
      y[0, i] = level
      y[1, i] = level * s[i // 32]
      y[2, i] = s[i] * level * 0.25
      y[3, i] = level * 0.5 + s[i]
workload:
  u[i]: i * 37 % 256
  b[i]: i * 59 % 256 - 128
  w[i]: i * 2654435761 % 4294967296 - 2147483648
"""


@pytest.mark.parametrize("element", ["bf16", "f16"])
@pytest.mark.parametrize("level", LEVELS.values(), ids=LEVELS)
def test_levels_convert_exactly(dfc, device, level, element):
    program = dfc.write(edited(DEQUANTIZE, ("LEVEL", level)))
    wanted = dfc.run(program, f"-DELEM={element}")
    for name, got in dfc.run(program, f"-DELEM={element}", device=device).items():
        np.testing.assert_array_equal(got.values, wanted[name].values)


@pytest.mark.parametrize("table", ["ELEM[16]", "f32[32]", "i8[5]", "i64[9]", "f32[1]", "f32[33]"])
@pytest.mark.parametrize("level", ["nibble", "two_bits", "top_of_a_word", "interleaved", "byte"])
def test_a_table_gives_its_entries_and_a_fill_beyond_them(dfc, device, table, level):
    edits = [
        ("LEVEL", f"codes[{LEVELS[level]}]"),
        ("  s: ELEM[N]\n", f'  s: ELEM[N]\n  codes: {{type: "{table}", outside: 3}}\n'),
        ("workload:\n", "workload:\n  codes[i]: 5 * i - 70\n"),
    ]
    program = dfc.write(edited(DEQUANTIZE, *edits))
    got = dfc.run(program, device=device)["wide"]
    np.testing.assert_array_equal(got.values, dfc.run(program)["wide"].values)


PRODUCT = """\
dfc: 1
name: product
consts: {ELEM: bf16, N: 192, K: 640}
inputs:
  a: ELEM[M, K]
  along: u8[N, K // 2]
  across: i32[K // 8, N]
  beside: u8[K, N // 2]
  halves: ELEM[N, K // 2]
  s: ELEM[N, K // 64]
  t: ELEM[K // 64, N]
  codes: f32[16]
  exponents: u8[N, K // 16]
  row: i32[N]
  depth: i32
outputs:
  c: f32[M, N]
tasks: {m: M, n: N}
axes: {k: depth}
stages:
  - map: "c[m, n] = sum(k: a[m, k] * ELEM(WEIGHT))"
workload:
  M: 20
  depth: 613
  along[n, k]: (n * 31 + k * k) % 256
  across[k, n]: (k * 977 + n) * 2654435761 % 4294967296 - 2147483648
  beside[k, n]: (n * 31 + k * k) % 256
  exponents[n, k]: 126 + (n + k) % 3
  row[n]: n * 7 % N
"""
WEIGHTS = {
    "along": "(((along[n, k // 2] >> (k % 2 * 4)) & 15) - 8) * s[n, k // 64]",
    "across": "((across[k // 8, n] >> (k % 8 * 4)) & 15) * t[k // 64, n] + s[n, k // 64]",
    "beside": "((beside[k, n // 2] >> (n % 2 * 4)) & 15) - 8",
    "halves": "halves[n, k // 2]",
    "gathered": "(along[row[n], k // 2] >> (k % 2 * 4)) & 15",
    "coded": "codes[(along[n, k // 2] >> (k % 2 * 4)) & 15] * exp2(exponents[n, k // 16] - 127)",
    "shifted": "along[n, (k + 1) // 2] & 15",
}


def product(dfc, weight):
    return dfc.write(edited(PRODUCT, ("WEIGHT", WEIGHTS[weight])))


@pytest.mark.parametrize("multiply", ["mma.sync", "wgmma"])
@pytest.mark.parametrize("copy", ["auto", "cp.async"])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_a_product_with_packed_weights_is_right(dfc, device, weight, copy, multiply):
    schedule = pins(f"multiply={multiply} tile.n=64 tile.k=128")
    schedule += [] if copy == "auto" else pins(f"copy={copy}")
    dfc.check(product(dfc, weight), *schedule, device=device)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("weight", ["along", "across", "beside"])
def test_packed_weights_are_copied_ahead_and_converted_in_pairs(dfc, weight, target):
    tiles = settings("--schedule", {"tile.n": 64, "tile.k": 128, "multiply": "mma.sync"})
    dfc("compile", product(dfc, weight), "--emit=ptx", f"--target={target}", *tiles)
    buffers = json.loads((dfc.folder / "product.json").read_text())["pipeline"]["buffers"]
    assert {buffer["tensor"]: buffer["bytes"] for buffer in buffers}[weight] == 64 * 128 // 2
    ptx = (dfc.folder / "product.ptx").read_text()
    assert "fma.rn.bf16x2" in ptx
    assert not re.search(r"cvt\.rn\.bf16x2\.f32", ptx)


def test_codes_are_looked_up_in_registers_and_their_scales_copied_ahead(dfc):
    dfc("compile", product(dfc, "coded"), *pins("tile.n=128 tile.k=128"))
    operations = json.loads((dfc.folder / "product.json").read_text())["operations"]
    instructions = {entry.get("tensor"): entry["instruction"] for entry in operations}
    assert instructions["codes"] == "shfl.sync"
    assert instructions["exponents"].startswith("cp.async")


BLOCKS = """\
dfc: 1
name: blocks
consts: {BLOCKS: 32, SIZE: 34}
inputs:
  x: f16[M, 32 * BLOCKS]
  w: {type: "u8[N, BLOCKS, SIZE]", outside: 0}
  s: u8[N, BLOCKS + 1]
  words: i32[32 * BLOCKS, 24]
  zeros: i32[BLOCKS // 4, 24]
outputs:
  y: f32[M, N]
tasks: {i: M, n: N}
axes: {b: BLOCKS, j: 32, k: 32 * BLOCKS}
stages:
  - map: "y[i, n] = SUM"
workload:
  M: 3
  N: 70
  w[n, b, at]: (at * at * 7 + n * 31 + b * 101) % 256 & where(at == 1 or at == 3, 47, 255)
  s[n, b]: 125 + (n + b * b) % 4
  words[k, n]: (k * 977 + n) * 2654435761 % 4294967296 - 2147483648
  zeros[k, n]: (k * 31 + n) * 2654435761 % 4294967296 - 2147483648
"""
SCALE, LEAST = "unpack(f16, w[n, b, 0])", "unpack(f16, w[n, b, 2])"
BY_BLOCK = "sum(b, j: x[i, 32 * b + j] * {})".format
BY_ELEMENT = "sum(k: x[i, k] * f16({}))".format
CODES = "unpack(f4e2m1, w[n, k // 32, 0], k % 32) * bitcast(f8e8m0, s[n, k // 32])"
# The bytes of a block, and the sum.
RECORDS = {
    "q8_0": (34, BY_BLOCK(f"f16({SCALE} * unpack(i8, w[n, b, 2], j))")),
    "q8_0 in f32": (34, BY_BLOCK(f"({SCALE} * unpack(i8, w[n, b, 2], j))")),
    "q8_0 on one axis": (
        34,
        BY_ELEMENT("unpack(f16, w[n, k // 32, 0]) * unpack(i8, w[n, k // 32, 2], k % 32)"),
    ),
    "q4_0": (18, BY_BLOCK(f"f16({SCALE} * (unpack(u4, w[n, b, 2 + j % 16], j // 16) - 8))")),
    "q4_1": (20, BY_BLOCK(f"f16({SCALE} * unpack(u4, w[n, b, 4], j) - {LEAST})")),
    "q4_1 in f32": (20, BY_BLOCK(f"({SCALE} * unpack(u4, w[n, b, 4], j) + {LEAST})")),
    "past the block's end": (34, BY_BLOCK(f"f16({SCALE} * w[n, b, 5 + j])")),
    "scales apart, in odd rows": (16, BY_ELEMENT(CODES)),
}


@pytest.mark.parametrize("name", RECORDS)
def test_blocks_of_several_fields_go_whole_to_the_tensor_cores(dfc, device, name):
    size, total = RECORDS[name]
    program = dfc.write(edited(BLOCKS, ("SUM", total)))
    dfc.check(program, f"-DSIZE={size}", device=device)
    dfc("compile", program, f"-DSIZE={size}")
    artifact = json.loads((dfc.folder / "blocks.json").read_text())
    copies = [entry["copy"] for entry in artifact["pipeline"]["buffers"] if entry["tensor"] == "w"]
    assert copies == ["tma"]
    products = {e["instruction"] for e in artifact["operations"] if e["kind"] == "contraction"}
    assert products and all("mma" in instruction for instruction in products)


@pytest.mark.parametrize("options", [["--target=sm_80"], ["-DBLOCKS=12"], pins("copy=cp.async")])
def test_blocks_that_tma_cannot_copy_are_loaded_field_by_field(dfc, options):
    program = dfc.write(edited(BLOCKS, ("SUM", RECORDS["q8_0"][1])))
    dfc.check(program, *options, device="emu")


def test_interleaved_columns_with_zero_points_are_converted_in_pairs(dfc, device):
    place = "n % 2 * 4 + n % 8 // 2"
    level = f"unpack(u4, words[k, n // 8], {place}) - unpack(u4, zeros[k // 128, n // 8], {place})"
    program = dfc.write(edited(BLOCKS, ("SUM", BY_ELEMENT(level))))
    dfc.check(program, device=device)
    dfc("compile", program, "--emit=ptx")
    assert "cvt.rn.f16x2.f32" not in (dfc.folder / "blocks.ptx").read_text()


def test_scales_that_no_ring_takes_are_asked_for_before_the_wait_for_a_stage(dfc):
    program = dfc.write(edited(BLOCKS, ("SUM", BY_ELEMENT(CODES))))
    options = ["-DSIZE=16", *pins("tile.n=128 tile.k=256")]
    dfc.check(program, *options, device="emu")
    dfc("compile", program, "--emit=tile", *options)
    listing = (dfc.folder / "blocks.tile").read_text().split("; after")[-1]
    assert re.search(r"load s\w*\[.* pinned .*\n.*write.*\n *}\n *wait full", listing)


LINEAR = """\
dfc: 1
name: linear
inputs:
  x: f8e4m3[M, 1024]
  wide: bf16[M, 1024]
  w: f8e4m3[N, 1024]
  levels: u8[N, 512]
  x_scale: f32[8, M]
  w_scale: f32[N, 16]
  order: i32[1024]
outputs:
  y: bf16[M, N]
tasks: {i: M, n: N}
axes: {k: 1024}
stages:
  - map: "y[i, n] = sum(k: TERM)"
workload: {M: 32, N: 32768, "order[k]": k * 37 % 1024}
"""


@pytest.mark.parametrize(
    ("term", "shown"),
    [
        ("x[i, k] * x_scale[k // 128, i] * (w[n, k] * w_scale[n, k // 64])", "k_within:64"),
        ("wide[i, k] * (unpack(u4, levels[n, 0], k) - 8) * w_scale[n, k // 64]", "k_within:64"),
        ("wide[i, order[k]] * bf16(w[n, k])", "bf16[M, 1024]"),
        ("wide[i, k] * w[n, k]", "product bf16"),
        ("i8(order[k] + i) * unpack(i4, levels[n, 0], k) * f16(w_scale[n, k // 64])", "product i8"),
    ],
    ids=["scales_of_both", "levels", "permuted", "two_types", "integers"],
)
def test_a_plain_spelling_is_pipelined_on_the_tensor_cores(dfc, device, term, shown):
    program = dfc.write(edited(LINEAR, ("TERM", term)))
    dfc("compile", program, "--emit", "schedule")
    text = (dfc.folder / "linear.schedule").read_text()
    assert shown in text and " product " in text and "pipeline=specialized" in text
    dfc.check_call(program, {"M": 5, "N": 70}, device=device)


def test_the_last_block_of_an_open_sum_may_be_short(dfc, device):
    term = "x[i, k] * w[n, k] * w_scale[n, k // 64]"
    text = edited(LINEAR, ("TERM", term), (', "order[k]": k * 37 % 1024', ", K: 1024"))
    program = dfc.write(text.replace("1024]", "K]").replace("{k: 1024}", "{k: K}"))
    dfc("compile", program, "--emit", "schedule")
    assert "product f8e4m3" in (dfc.folder / "linear.schedule").read_text()
    for depth in (208, 77):
        dfc.check_call(program, {"M": 5, "N": 70, "K": depth}, device=device)
