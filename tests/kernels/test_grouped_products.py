"""Products over ragged groups of gathered rows, whose results are scattered, as in experts."""

import re

import pytest
from harness import edited
from schedules import pins

EXPERTS = """\
dfc: 1
name: experts
inputs: {x: "bf16[T, 128]", w: "bf16[E, 256, 128]", first: "i32[E + 1]", route: "i32[T]"}
outputs: {y: "bf16[T, 128]"}
tasks: {e: E, i: "first[e] .. first[e + 1]", f: 128}
axes: {d: 128}
stages:
  - map: |
      gate = sum(d: x[route[i], d] * w[e, f, d])
      y[route[i], f] = relu(gate) * sum(d: x[route[i], d] * w[e, 128 + f, d])
workload: {T: 270, E: 4, first: [0, 140, 204, 204, 269], "route[r]": (7 * r + 3) % 270}
"""
LARGE_TILES = pins("multiply=wgmma orient=plain waves=intrawave tile.i=128 tile.f=128 tile.d=64")


def test_one_instruction_takes_both_products_and_stores_fill_sectors(dfc):
    dfc("compile", dfc.write(EXPERTS), "--emit", "ptx", *LARGE_TILES)
    ptx = (dfc.folder / "experts.ptx").read_text()
    assert set(re.findall(r"wgmma\.mma_async\S*?\.(m64n\d+)", ptx)) == {"m64n256"}
    assert set(re.findall(r"st\.global\.(v\d)", ptx)) == {"v4"}


@pytest.mark.parametrize("result", ["bf16", "f8e4m3"])
def test_groups_of_any_length_are_right(dfc, device, result):
    program = dfc.write(edited(EXPERTS, ('y: "bf16', f'y: "{result}')))
    dfc.check(program, *LARGE_TILES, device=device)


def test_rows_stored_in_order_leave_by_tma_but_for_each_groups_last(dfc, device):
    dfc.check(
        dfc.write(edited(EXPERTS, ("y[route[i], f]", "y[i, f]"))), *LARGE_TILES, device=device
    )


def schedule_of(dfc, program, *options):
    dfc("compile", program, "--emit", "schedule", *options)
    return next(dfc.folder.glob("*.schedule")).read_text()


@pytest.mark.parametrize(("row", "multicast"), [("route[i]", 1), ("route[i]", 2), ("i", 2)])
def test_staggered_warpgroups_take_whole_half_and_paired_tiles(dfc, device, row, multicast):
    """The groups have two tiles and a half, none, one half, and one that is nearly full."""
    program = dfc.write(
        edited(
            EXPERTS,
            ("y[route[i], f]", f"y[{row}, f]"),
            ("T: 270", "T: 450"),
            ("% 270", "% 450"),
            ("[0, 140, 204, 204, 269]", "[0, 300, 300, 330, 449]"),
        )
    )
    options = [*LARGE_TILES, *pins(f"sms=2 multicast={multicast}")]
    schedule = schedule_of(dfc, program, *options)
    assert "stagger=" in schedule and "halved=" in schedule
    assert ("by_warps" in schedule) == (row == "i")
    dfc.check(program, *options, device=device)


def test_empty_groups_are_passed_a_warp_at_a_time(dfc, device):
    program = dfc.write(
        edited(
            EXPERTS,
            ("E: 4, first: [0, 140, 204, 204, 269]", 'E: 70, "first[e]": e // 23 * 3 + e // 69'),
            ("[E, 256, 128]", "[2, 256, 128]"),
        ).replace("w[e,", "w[e % 2,")
    )
    assert "skips" in schedule_of(dfc, program)
    dfc.check(program, device=device)


ADAPTERS = """\
dfc: 1
name: adapters
inputs: {{x: "bf16[B, 1024]", adapter: "i32[B]", {weights}}}
inouts: {{y: "bf16[B, 1024]"}}
tasks: {{b: B}}
axes: {{d: 1024, n: 1024, r: "{ranks}"}}
stages:
  - map: |
      low[r] = bf16(sum(d: x[b, d] * down[{row}, d]))
      y[b, n] = y[b, n] + sum(r: low[r] * up[{row}, n])
workload: {{B: 6, A: 4, "adapter[b]": 3 * b % 4, {given}}}
"""
RANKS = {
    "padded": {
        "weights": 'down: "bf16[A, 32, 1024]", up: "bf16[A, 32, 1024]", rank: "i32[A]"',
        "ranks": "rank[adapter[b]]",
        "row": "adapter[b], r",
        "given": "rank: [8, 32, 0, 13]",
    },
    "packed": {
        "weights": 'down: "bf16[R, 1024]", up: "bf16[R, 1024]", start: "i32[A + 1]"',
        "ranks": "start[adapter[b]] .. start[adapter[b] + 1]",
        "row": "r",
        "given": "R: 53, start: [0, 8, 40, 40, 53]",
    },
}


@pytest.mark.parametrize("layout", RANKS)
def test_adapters_of_different_ranks_compute_their_low_rows_once(dfc, device, layout):
    program = dfc.write(ADAPTERS.format(**RANKS[layout]))
    assert len(re.findall(r"^ *nest ", schedule_of(dfc, program), re.MULTILINE)) == 2
    dfc.check(program, device=device)


def test_columns_packed_in_words_are_not_taken_in_phases(dfc):
    """As AWQ packs them. `f // 8` alone would make `f % 8` a task."""
    program = dfc.write("""\
        dfc: 1
        name: packed
        inputs: {x: "f16[256, 512]", w: "i32[512, 64]", s: "f16[4, 512]"}
        outputs: {y: "f16[256, 512]"}
        tasks: {i: 256, f: 512}
        axes: {d: 512}
        stages:
          - map: |
              level[d] = w[d, f // 8] >> 4 * (f % 2 * 4 + f % 8 // 2) & 15
              y[i, f] = sum(d: x[i, d] * f16((level[d] - 8) * s[d // 128, f]))
        """)
    assert "_phase" not in schedule_of(dfc, program)


def test_an_axis_that_only_the_first_product_divides_stays_whole(dfc):
    """`d` picks nibbles in the first product, and whole rows in the second."""
    program = dfc.write("""\
        dfc: 1
        name: layers
        inputs: {x: "bf16[64, 512]", a: "u8[256, 256]", b: "bf16[512, 256]"}
        outputs: {y: "bf16[64, 512]"}
        tasks: {i: 64}
        axes: {d: 512, f: 256}
        stages:
          - map: |
              hidden[f] = bf16(relu(sum(d: x[i, d] * bf16(unpack(i4, a[f, 0], d)))))
              y[i, d] = sum(f: hidden[f] * b[d, f])
        """)
    dfc("compile", program, "--emit", "schedule")
    assert re.search(r"b\[d, f'?\]", (dfc.folder / "layers.schedule").read_text())
