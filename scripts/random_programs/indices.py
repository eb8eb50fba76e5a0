"""Task indices and axes, with every kind of range."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from .program import Extent, Index, Program, volume

# Lengths, and how often each is taken.
ANY_LENGTHS = {1: 3.0, 2: 2, 3: 4, 4: 2, 5: 2, 7: 1, 8: 3, 16: 3, 17: 2, 24: 1, 32: 3, 33: 1, 64: 3}
ANY_LENGTHS |= {80: 4, 128: 2, 229: 5, 256: 2, 600: 3, 1024: 3, 5120: 8, 33000: 6, 0: 0.4}
MATRIX_LENGTHS = {1: 1.0, 3: 1, 4: 1, 8: 3, 13: 1, 16: 5, 24: 2, 32: 6, 40: 2, 48: 2, 64: 8, 65: 1}
MATRIX_LENGTHS |= {80: 3, 96: 2, 128: 8, 192: 3, 229: 3, 256: 5, 300: 3, 576: 3, 1100: 2, 5120: 2}
MATRIX_LENGTHS |= {0: 0.3}
LONGEST_LIST = 8

Range = Callable[[Program, str, int], Index]
Ragged = Callable[[Program, str, int, Index], Index]


def whole(program: Program, name: str, length: int) -> Index:
    room = program.extent(length)
    return Index(name, "0", room.text, room, length, never_empty=length > 0)


def shifted(program: Program, name: str, length: int) -> Index:
    start = program.draws.pick([1, 8, 37, -3, -16])
    low = program.scalar("i32", start) if program.draws.chance(0.5) else str(start)
    high = f"{low} + {length or -2}"
    room = program.extent(max(start, 0) + length)
    return Index(name, low, high, room, length, max(-start, 0), never_empty=length > 0)


def some_lengths(program: Program, count: int, longest: int) -> list[int]:
    options = [longest, 0, min(1, longest), longest // 2, longest * 7 // 8, longest // 5]
    cycle = [program.draws.pick(options) for _ in range(min(count, LONGEST_LIST))]
    return [cycle[i % len(cycle)] for i in range(count)]


def per_task(program: Program, parent: Index, most: int) -> str:
    """A loaded number from 0 to `most`."""
    count = parent.room.value
    listed = 0 < count <= LONGEST_LIST
    contents = some_lengths(program, count, most) if listed else f"(p * 37 + {most}) % {most + 1}"
    return f"{program.table([parent.room], contents)}[{parent.position}]"


def loaded_length(program: Program, name: str, length: int, parent: Index) -> Index:
    high = per_task(program, parent, length)
    return Index(name, "0", high, program.extent(length), length, parent=parent, loaded=True)


def loaded_ends(program: Program, name: str, length: int, parent: Index) -> Index:
    low, high = per_task(program, parent, length // 2), per_task(program, parent, length)
    return Index(name, low, high, program.extent(length), length, parent=parent, loaded=True)


def capped_length(program: Program, name: str, length: int, parent: Index) -> Index:
    """A state may have it, since it has a bound."""
    room = program.extent(length)
    high = f"min({per_task(program, parent, length + 3)}, {room.text})"
    return Index(name, "0", high, room, length, parent=parent)


def loaded_window(program: Program, name: str, length: int, parent: Index) -> Index:
    """Its bounds are loaded, and its length is not."""
    low = per_task(program, parent, 19)
    return Index(name, low, f"{low} + {length}", program.extent(19 + length), length, parent=parent)


def staggered(program: Program, name: str, length: int, parent: Index) -> Index:
    """A loaded length, less one for each later task along another index; maybe only its end."""
    other = program.draws.pick(program.tasks[::-1])
    high = f"{per_task(program, parent, length)} + {other.position} + 1 - {other.room.text}"
    low = program.draws.pick(["0", f"max({high} - {length // 3 + 1}, 0)"])
    return Index(name, low, high, program.extent(length), length, parent=parent, loaded=True)


def segments(program: Program, name: str, length: int, parent: Index) -> Index:
    count = parent.room.value
    if count > LONGEST_LIST:
        return loaded_length(program, name, length, parent)
    ends = list(accumulate(some_lengths(program, count, length), initial=0))
    first = program.table([Extent(f"{parent.room.text} + 1", count + 1)], ends)
    low, high = f"{first}[{parent.position}]", f"{first}[{parent.position} + 1]"
    room = program.extent(ends[-1])
    return Index(name, low, high, room, length, parent=parent, implies_parent=True, loaded=True)


def causal(program: Program, name: str, length: int, parent: Index) -> Index:
    """Up to the parent, or from it on."""
    if parent.longest > length or parent.offset:
        return window(program, name, length, parent)
    ends = [(parent.low, f"{parent.name} + 1"), (parent.name, parent.high)]
    low, high = program.draws.pick([*ends, (parent.low, parent.name)])
    return Index(name, low, high, parent.room, parent.longest, parent=parent, loaded=parent.loaded)


def window(program: Program, name: str, length: int, parent: Index) -> Index:
    at, count = parent.position, parent.room.value
    if count > 4 * length + 16:  # a tensor over both would be nearly all unused
        return whole(program, name, length)
    low, high, room = program.draws.pick(
        [
            (at, f"{at} + {length}", count + length),
            (f"max({at} + 1 - {length}, 0)", f"{at} + 1", count),
            ("0", f"min({at} + {length // 2 + 1}, {length})", length),
            ("0", f"{length} - {at}", length),
            (f"{at} * 3", f"{at} * 3 + {length}", count * 3 + length),
            (f"{at} // 4 * 4", f"{at} // 4 * 4 + {length}", count + length),
            (f"{at} % 3", str(length), length),
        ]
    )
    return Index(name, low, high, program.extent(room), length, parent=parent, loaded=parent.loaded)


def diagonal(program: Program, name: str, length: int, parent: Index) -> Index:
    """It grows with two tasks."""
    other = program.draws.pick([task for task in program.tasks if task.loaded <= parent.loaded])
    high = f"min({parent.position} + {other.position} // 2, {length})"
    return Index(
        name, "0", high, program.extent(length), length, parent=parent, loaded=parent.loaded
    )


RANGES: dict[Range, float] = {whole: 8, shifted: 1}
LOADED: dict[Ragged, float] = {loaded_length: 3, segments: 3, loaded_ends: 1, staggered: 1.5}
COMPUTED: dict[Ragged, float] = {causal: 2, window: 2, diagonal: 1}


def pick_length(program: Program, most: int, least: int, aligned: bool) -> int:
    lengths = MATRIX_LENGTHS if program.multiplies and most >= 8 else ANY_LENGTHS
    weights = {n: weight for n, weight in lengths.items() if n <= max(most, 1)}
    for n in weights:
        if n < min(16, most // 2) or (aligned and n % 16):
            weights[n] *= program.oddness
        if n < least:
            weights[n] *= 0.03 * program.oddness
    return program.draws.weighted(weights)


def new_index(
    program: Program, section: str, most: int, ragged: float, loaded: bool = True, least: int = 0
) -> Index:
    """`ragged` is the probability that its range depends on a task; `loaded` lets it depend on
    data."""
    draws = program.draws
    with draws.part("index"):
        length = pick_length(program, most, least, aligned=section == "axes")
        name = program.fresh("i" if section == "tasks" else "a")
        parents = [task for task in reversed(program.tasks) if loaded or not task.loaded]
        if draws.chance(ragged if parents else 0):
            kinds = (LOADED if loaded else {loaded_window: 3, capped_length: 3}) | COMPUTED
            index = draws.weighted(kinds)(program, name, length, draws.pick(parents))
        else:
            index = draws.weighted(RANGES)(program, name, length)
    bounds = index.high if index.low == "0" else f"{index.low} .. {index.high}"
    program.add(section, f"{name}: {bounds}")
    (program.tasks if section == "tasks" else program.axes).append(index)
    return index


def add_tasks(program: Program) -> None:
    """A small batch, rows and columns. They leave part of the budget to the axes."""
    draws = program.draws
    for_axes = draws.pick([8192, 2048, 256] if program.multiplies else [4096, 512, 64, 8, 1])
    rows = 300 if program.multiplies else program.budget
    for most, probability in [(5, 0.5), (rows, 1 - 0.1 * program.oddness), (rows, 0.4), (3, 0.1)]:
        for _ in draws.several("task", probability):
            room = program.budget // for_axes // volume(program.tasks)
            new_index(program, "tasks", min(most, room), ragged=0.3)


def add_matrix_tasks(program: Program) -> None:
    """A small batch, a warpgroup's rows or more, and columns if no axis is to stand for them."""
    draws = program.draws
    for _ in draws.several("batch", 0.4):
        new_index(program, "tasks", draws.pick([2, 4]), ragged=0, least=2)
    for _ in draws.several("rows", 1):
        new_index(program, "tasks", 320 // volume(program.tasks), ragged=0.4, least=64)
    for _ in draws.several("columns", 0.45):
        most = program.budget // 128 // volume(program.tasks)
        new_index(program, "tasks", min(most, 300), ragged=0.05, least=48)
        program.has_columns = True


def find_axis(
    program: Program,
    beside: Sequence[Index],
    *,
    spare: int = 1,
    folded: bool = False,
    loaded: bool = True,
) -> Index:
    """An old or a new axis that fits in the budget `spare` times, with the tasks and `beside`."""
    most = program.budget // spare // volume([*program.tasks, *beside])
    if program.large and volume([*program.tasks, *beside]) <= program.budget // 32:
        most = max(most, 32)
    known = [
        axis
        for axis in program.axes
        if axis not in beside and axis.longest <= most and (loaded or not axis.loaded)
    ]
    with program.draws.part("axis"):
        if known and not program.draws.chance(0.3):
            return program.draws.pick(known)
        if program.large:
            most = min(most, 600 if folded else 192)
        ragged = 0.6 if folded else program.rarely(0.2)
        return new_index(program, "axes", most, ragged, loaded, least=32 * program.large)
