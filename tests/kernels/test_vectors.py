"""Neighbouring elements move as vectors, however a program spells them."""

import json
import re

import pytest
from harness import settings

PROGRAM = """\
dfc: 1
name: rows
consts: {{ELEM: bf16}}
inputs: {{x: "ELEM[R, {row}]", c: "f32[R, {row}]", first: "i32[R]", last: "i32[R]"}}
{written}: {{y: "ELEM[R, {row}]"}}
tasks: {{r: R}}
axes: {{{axes}}}
stages:
  - map: |
      {body}
workload: {{R: 37, "first[r]": r * 5 % 23, "last[r]": 1024 - r * 7 % 19{sizes}}}
"""


def rows(body, axes="d: 128", row="128", written="outputs", sizes=""):
    body = "\n      ".join(body.split("; "))
    return PROGRAM.format(body=body, axes=axes, row=row, written=written, sizes=sizes)


PAIRS = "a[j] = x[r, 2 * j]; b[j] = x[r, 1 + 2 * j]; y[r, 2 * j] = b[j]; y[r, 2 * j + 1] = -a[j]"
INTERLEAVED = {
    "pairs": rows(PAIRS, "j: 64"),
    "pairs in place": rows(PAIRS.replace("x[", "y["), "j: 64", written="inouts"),
    "exclusive or": rows("y[r, d] = x[r, d] + x[r, d ^ 1] * x[r, d ^ 6]"),
    "either neighbour": rows("y[r, d] = x[r, d] * where(d % 2, x[r, d - 1], -x[r, d + 1])"),
    "last dimension": rows(
        "y[r, j, 0] = x[r, j, 1] * c[r, j, 0]; y[r, j, 1] = x[r, j, 0] * c[r, j, 1]",
        "j: 64",
        "64, 2",
    ),
    "short axis": rows("y[r, j, k] = x[r, j, 1 - k] * x[r, j, k]", "j: 64, k: 2", "64, 2"),
    "packing": rows("y[r, j] = " + " + ".join(f"x[r, 4 * j + {k}]" for k in range(4)), "j: 32"),
}

OPEN = {"row": "N", "sizes": ", N: 1024"}
UNPROVED = {
    "row length": rows("y[r, d] = x[r, d] * c[r, d]", "d: N", **OPEN),
    "reduction": rows("y[r, d] = x[r, d] * max(d: c[r, d])", "d: N", **OPEN),
    "in place": rows("y[r, d] = y[r, d] - x[r, d]", "d: N", written="inouts", **OPEN),
    "range": rows("y[r, d] = x[r, d]", 'd: "min(first[r], N) .. min(last[r], N)"', **OPEN),
    "offset": rows("y[r, d] = x[r, d + first[r]]", 'd: "N - first[r]"', **OPEN),
    "guard": rows("y[r, d] = x[r, d] if c[r, d] > -1.5", "d: N", **OPEN),
    "pairs": rows(PAIRS, "j: N // 2", **OPEN),
}


def instructions(dfc, text, *options):
    dfc("compile", dfc.write(text), "-o", "out", *options)
    operations = json.loads((dfc.folder / "out" / "rows.json").read_text())["operations"]
    return {x["instruction"] for x in operations if x.get("tensor") in ("x", "y")}


@pytest.mark.parametrize(
    "text", [*INTERLEAVED.values(), *UNPROVED.values()], ids=[*INTERLEAVED, *UNPROVED]
)
def test_whole_vectors_move(dfc, text):
    assert instructions(dfc, text) == {"ld.global.b128", "st.global.b128"}


@pytest.mark.parametrize("element", ["bf16", "f32", "i8"])
@pytest.mark.parametrize("text", INTERLEAVED.values(), ids=INTERLEAVED)
def test_interleaved_accesses_are_right(dfc, device, text, element):
    dfc.check(dfc.write(text), f"-DELEM={element}", device=device)


@pytest.mark.parametrize("element", ["bf16", "f32", "i8"])
@pytest.mark.parametrize("text", UNPROVED.values(), ids=UNPROVED)
def test_a_vector_that_fails_its_test_moves_in_pieces(dfc, device, text, element):
    for length in (1024, 1021):
        call = settings("--arg", {"N": length})
        dfc.check(dfc.write(text), f"-DELEM={element}", *call, device=device)


def test_a_workload_of_odd_rows_gives_neighbours_to_lanes(dfc):
    text = UNPROVED["row length"].replace("N: 1024", "N: 1023")
    assert instructions(dfc, text) == {"ld.global.b128", "st.global.b128"}  # its rows are fused
    text = text.replace("c[r, d]", "c[0, d]")
    assert instructions(dfc, text) == {"ld.global.b16", "st.global.b16"}


PAIRS_IN_BLOCKS = """\
dfc: 1
name: pairs
consts: {ORDER: [0, 4, 1, 5, 2, 6, 3, 7]}
inputs: {x: "bf16[T, 1024]"}
outputs: {y: "f32[T, 512]", place: "i32[T, 512]"}
tasks: {i: T, g: 64}
axes: {p: 8}
stages:
  - map: |
      y[i, g * 8 + p] = x[i, g * 16 + 2 * p] * x[i, g * 16 + (2 * p + 1)]
      place[i, g * 8 + p] = ORDER[(i + p) % 8]
workload: {T: 3}
"""


def test_pairs_within_blocks_share_vectors_and_an_order_of_bits_is_arithmetic(dfc, device):
    program = dfc.write(PAIRS_IN_BLOCKS)
    dfc.check(program, device=device)
    assert list(dfc.run(program)["place"].values[1, :8]) == [4, 1, 5, 2, 6, 3, 7, 0]
    dfc("compile", program, "--emit", "ptx", "--emit", "index")
    assert not re.search(r"ld\.global\S*\.[bu]16", (dfc.folder / "pairs.ptx").read_text())
    assert (dfc.folder / "pairs.index").read_text().count("select") == 1, "for the list's bounds"
