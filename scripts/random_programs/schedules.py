"""What may be pinned, and where a program may run. A new schedule key is one row here."""

from .program import Index, Program

Key = tuple[float, list[str | int]]  # how often it is pinned, and its values

# The keys of compiler/search/options.c.
KEYS: dict[str, Key] = {
    "batch_invariant": (0.1, ["true"]),
    "copy": (0.3, ["direct", "cp.async", "tma"]),
    "ctas_per_sm": (0.15, [1, 2, 4]),
    "pdl": (0.1, ["true"]),
    "spread": (0.05, ["true"]),
    "warps": (0.4, [1, 2, 4, 8, 16]),
}
# Those that only a program with a contraction can have.
PRODUCT_KEYS: dict[str, Key] = {
    "epilogue": (0.4, ["shared", "shared", "direct"]),
    "multicast": (0.15, [2, 2, 2, 1]),
    "multiply": (0.8, ["wgmma", "wgmma", "wgmma", "wgmma", "mma.sync", "fma"]),
    "orient": (0.25, ["plain", "swapped"]),
    "pipeline": (
        0.4,
        ["specialized", "specialized", "basic", "prefetch", "double", "async", "tma"],
    ),
    "stages": (0.3, [1, 2, 3, 5]),
    "waves": (0.3, ["interwave", "interwave", "intrawave"]),
}
# The scheduler's. Most of them need a fold that merges.
PLAN_KEYS: dict[str, Key] = {
    "cluster": (0.1, [2, 4, 8]),
    "consumer": (0.1, ["left", "right"]),
    "plan": (0.4, ["host", "host", "device"]),
    "policy": (0.6, ["cyclic", "capacity", "capacity", "cluster_local", "minimax", "copacked"]),
    "queue_order": (0.15, ["task", "long_first"]),
    "reduce": (0.4, ["sliced", "all_at_once", "streaming", "tree", "second_kernel", "none"]),
    "scratch_slots": (0.1, ["true", "false"]),
    "transport": (0.1, ["global"]),
    "tree_shape": (0.1, ["least_height", "ready_time"]),
}
# A stage graph's. The scheduler's other keys, and most pipelines, would rule one out.
GRAPH_KEYS: dict[str, Key] = {
    "cluster": (0.3, [1, 2, 4, 8]),
    "sms": (0.2, [1, 2, 8]),
    "transport": (0.8, ["global", "cluster"]),
}
TILE_SIZES = [1, 2, 3, 4, 8, 16, 24, 32, 48, 64, 128, 256]
TARGETS = {"sm_90a": 10, "sm_80": 2, "sm_86": 1, "sm_89": 1, "sm_100": 0.5, "sm_120": 0.5}
SM_COUNTS = [1, 2, 3, 5, 8, 19]


def tile_key(index: Index) -> Key:
    """A tile that is nearly all padding would only make the run slow."""
    return 0.3, [size for size in TILE_SIZES if size <= 4 * max(index.longest, 1)]


def add_pins(program: Program, keys: dict[str, Key], odds: float) -> None:
    for key, (probability, values) in keys.items():
        for _ in program.draws.several(key, probability * odds):
            program.add("schedule", f"{key}: {program.draws.pick(values)}")


def add_schedule(program: Program) -> None:
    tiles = {f"tile.{index.name}": tile_key(index) for index in program.tasks + program.axes}
    # Each of the general keys can take a kernel off its fast paths.
    groups = [(KEYS | tiles, 0.4 if program.large else 1), (PRODUCT_KEYS, program.multiplies)]
    stages = program.sections["stages"]
    is_graph = any("reshare" in line for line in stages) and not program.draws.chance(0.1)
    if not is_graph and sum("- partial:" in line for line in stages) + program.large > 1:
        for _ in program.draws.several("phases", 0.5):
            program.add("schedule", "policy: stage_graph")
            is_graph = True
    groups.append(
        (GRAPH_KEYS, 1) if is_graph else (PLAN_KEYS, 1 if "- reduce: |" in stages else 0.25)
    )
    if any("cum" in line or "step: 1" in line or "- reduce" in line for line in stages):
        add_pins(program, {"chain": (0.25, ["true"])}, not is_graph and not program.multiplies)
    for _ in program.draws.several("schedule", 0.9 if program.large or is_graph else 0.5):
        for keys, odds in groups:
            add_pins(program, keys, odds)


def add_looping_schedule(program: Program) -> None:
    """The tiles are shorter than most axes. Pins also keep the program one nest."""
    add_pins(program, {f"tile.{axis.name}": (0.6, [32, 64, 16]) for axis in program.axes}, 1)
    for keys, odds in [(KEYS, 0.3), (PRODUCT_KEYS, 0.7), (PLAN_KEYS, 0.4)]:
        add_pins(program, keys, odds)


def emulator_options(program: Program) -> list[str]:
    draws = program.draws
    with draws.part("emulator"):
        targets = TARGETS | {"sm_90a": 40} if program.large else TARGETS
        target, sms, seed = draws.weighted(targets), draws.pick(SM_COUNTS), draws.pick(range(1, 9))
    return [f"--target={target}", f"--sms={sms}", f"--seed={seed}"]
