"""A task sees its inouts as they were, at no more cost than the order of its accesses needs."""

import json

import pytest
from harness import FEATURES, FOLDS, edited, settings
from schedules import pins

CACHES = "  k: ELEM[PAGES, PAGE, HKV, D]\n  v: ELEM[PAGES, PAGE, HKV, D]\n"
CALL = ["-DHKV=2", "-DD=64", *settings("--arg", {"B": 3, "length": [600, 0, 33]})]


def appending(before, position):
    """Decode that also writes a token to the cache."""
    place = f"table[b, ({position}) // PAGE], ({position}) % PAGE, h, d"
    stores = "".join(f"      {name}[{place}] = new[b, h, d] if g == 0\n" for name in "kv")
    edits = [
        (CACHES, "  new: ELEM[B, HKV, D]\n"),
        ("outputs:", f"inouts:\n{CACHES}outputs:"),
        (before, f"  - map: |\n{stores}{before}"),
    ]
    return edited((FOLDS / "gqa_decode.yaml").read_text(), *edits)


def compiled(dfc, program, *options):
    warnings = dfc("compile", program, "-W", "perf", *options).stderr
    (path,) = dfc.folder.glob("*.json")
    return json.loads(path.read_text()), warnings


def copies_a_tensor(artifact):
    return any(region["kind"] == "snapshot" for region in artifact["resources"]["workspace"])


@pytest.mark.parametrize("before", ["  - partial:", "\nworkload:"], ids=["first", "last"])
def test_a_cache_that_is_appended_to_is_pipelined(dfc, before):
    artifact, warnings = compiled(dfc, dfc.write(appending(before, "length[b]")))
    assert len(artifact["pipeline"]["buffers"]) == 2
    assert not copies_a_tensor(artifact) and not warnings


@pytest.mark.parametrize(
    "schedule", ["sms=5", "reduce=none", "reduce=tree", "pipeline=async", "multiply=wgmma"]
)
@pytest.mark.parametrize(
    ("position", "group"), [("length[b]", 4), ("length[b] // 2", 1)], ids=["append", "overwrite"]
)
def test_the_fold_reads_the_old_cache(dfc, device, schedule, position, group):
    program = dfc.write(appending("  - partial:", position))
    dfc.check(program, *CALL, f"-DG={group}", *pins(schedule), device=device)


SWAP = """\
dfc: 1
name: swap
inouts: {x: "f32[B, 96]", y: "f32[B, 96]"}
tasks: {b: B}
axes: {d: 96, t: 96}
stages:
  - map: |
      x[b, d] = y[b, 95 - d]
      y[b, d] = 2 * y[b, d]
  - partial:
      over: t
      state: {total: 0}
      body: "total = total + sum(t: x[b, t])"
  - finalize: "z[b] = total"
outputs: {z: "f32[B]"}
workload: {B: 5}
"""


def test_stores_that_read_each_other_wait_together(dfc, device):
    assert not copies_a_tensor(compiled(dfc, dfc.write(SWAP))[0])
    dfc.check(dfc.write(SWAP), device=device)


def test_a_copy_of_the_whole_tensor_is_warned_of(dfc):
    artifact, warnings = compiled(dfc, FEATURES / "in_place.yaml", "--schedule=nests=whole")
    assert copies_a_tensor(artifact) and "copies the whole tensor" in warnings


DRAFTED_STATES = """\
dfc: 1
name: drafted_states
inputs: {k: "f32[B, 3, 64]", slot: "i32[B, 3]", accepted: "i32[B]"}
inouts: {pool: "f32[SLOTS, 64, 64]"}
tasks: {b: B}
axes: {t: 3, d: 64, e: 64}
stages:
  - partial:
      over: t
      step: 1
      state:
        s[d, e]: pool[slot[b, accepted[b]], e, d]
      body: |
        s[d, e] = s[d, e] - k[b, t, d] * sum(d: s[d, e] * k[b, t, d]) / 64
        pool[slot[b, t], d, e] = s[d, e]
workload: {B: 3, SLOTS: 9, "slot[b, t]": 3 * b + t, "accepted[b]": b}
"""


def test_a_fold_may_store_over_its_initial_state(dfc, device):
    program = dfc.write(DRAFTED_STATES)
    assert not copies_a_tensor(compiled(dfc, program, "--schedule=nests=whole")[0])
    dfc.check(program, "--schedule=nests=whole", device=device)
