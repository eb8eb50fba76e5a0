"""Loads and the targets of stores: the ways in which indices become subscripts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .program import BITS, Extent, Index, Load, Program, subscripted

MOST_DIMENSIONS = 8


@dataclass
class Access:
    program: Program
    waiting: list[Index]  # the indices that no subscript has yet
    subscripts: list[str] = field(default_factory=list)
    extents: list[Extent] = field(default_factory=list)
    overhangs: bool = False

    def add(self, subscript: str, extent: Extent | int) -> None:
        self.subscripts.append(subscript)
        self.extents.append(self.program.extent(extent) if isinstance(extent, int) else extent)

    def declare(self, section: str, type: str) -> str:
        outside = self.program.draws.weighted({0: 3, 1: 1}) if self.overhangs else None
        name = self.program.tensor(section, type, self.extents, outside)
        return subscripted(name, self.subscripts or ["0"])

    def declare_sum(self, type: str) -> str:
        """The target of a `+=`. An output starts at 0."""
        return self.declare(self.program.draws.weighted({"inouts": 2, "outputs": 1}), type)

    def declare_strands(self, section: str, type: str) -> list[str]:
        """Mostly one access; or several, whose elements alternate in the last dimension."""
        count = self.program.draws.weighted({1: 20, 2: 2, 4: 0.5, 3: 0.3}) if self.extents else 1
        if count == 1:
            return [self.declare(section, type)]
        room = self.extents[-1]
        self.subscripts[-1] = f"({self.subscripts[-1]}) * {count}"
        self.extents[-1] = Extent(f"({room.text}) * {count}", room.value * count)
        first = self.declare(section, type)
        return [first, *(f"{first[:-1]} + {offset}]" for offset in range(1, count))]


Style = Callable[[Access, Index], None]


def plain(access: Access, index: Index) -> None:
    access.add(index.position, index.room)


def merged(access: Access, index: Index) -> None:
    if not access.waiting:
        return plain(access, index)
    inner = access.waiting.pop(0)
    room = Extent(f"{index.room.text} * {inner.room.text}", index.room.value * inner.room.value)
    access.add(f"{index.position} * {inner.room.text} + {inner.position}", room)


def sliced(access: Access, index: Index) -> None:
    """Part of a longer dimension."""
    draws = access.program.draws
    step, start = draws.weighted({1: 3, 2: 1, 3: 0.3}), draws.pick([0, 1, 8, 16])
    subscript = index.position + (f" * {step}" if step > 1 else "") + (f" + {start}" * (start > 0))
    access.add(subscript, index.room.value * step + start + draws.pick([0, 3, 16]))


def backwards(access: Access, index: Index) -> None:
    access.add(f"{index.room.text} - 1 - {index.position}", index.room)


def rotated(access: Access, index: Index) -> None:
    turn = access.program.draws.pick([1, 8, 21])
    access.add(f"({index.position} - {turn}) % {index.room.text}", index.room)


def flipped(access: Access, index: Index) -> None:
    bits = access.program.draws.pick([1, 2, 7, 9])
    access.add(f"({index.position}) ^ {bits}", (index.room.value + 15) // 16 * 16)


def permuted(access: Access, index: Index) -> None:
    order = access.program.table([index.room], f"(5 - p) % {max(index.room.value, 1)}")
    access.add(f"{order}[{index.position}]", index.room)


def paged(access: Access, index: Index) -> None:
    """Through a table of pages, with a row for each of the parent's tasks, or with no table."""
    program = access.program
    page = program.draws.pick([16, 4, 64, 1, 24, 8])
    pages = index.room.value // page + 1
    number = f"{index.position} // {page}"
    if index.parent in access.waiting:
        assert index.parent
        access.waiting.remove(index.parent)
        rows = index.parent.room
        table = program.table([rows, program.extent(pages)], f"q * {rows.value} + p")
        access.add(f"{table}[{index.parent.position}, {number}]", pages * rows.value)
    elif program.draws.chance(0.7):
        table = program.table([program.extent(pages)], f"{pages - 1} - p")
        access.add(f"{table}[{number}]", pages)
    else:
        access.add(number, pages)
    access.add(f"{index.position} % {page}", Extent(str(page), page))


def overhanging(access: Access, index: Index) -> None:
    access.overhangs = True
    shift = access.program.draws.pick([1, 0, 8])
    access.add(f"{index.position} - {shift}", index.room.value * 3 // 4)


def grouped(access: Access, index: Index) -> None:
    group = access.program.draws.pick([2, 4, 3, 32])
    access.add(f"{index.position} // {group}", index.room.value // group + 1)


def gathered(access: Access, index: Index) -> None:
    rows = access.program.draws.pick([1, 7, 50])
    rows_named = f"(p * p + 3 * p) % {rows}"
    if access.program.draws.chance(0.25):
        access.overhangs = True
        rows_named = f"where(p % 5 == 1, p % 2 * 2147483647 - 1, {rows_named})"
    table = access.program.table([index.room], rows_named)
    access.add(f"{table}[{index.position}]", rows)


def windowed(access: Access, index: Index) -> None:
    """As a convolution reads its image, with a stride and padding."""
    if not access.waiting:
        return plain(access, index)
    draws = access.program.draws
    tap = access.waiting.pop(draws.pick(range(len(access.waiting))))
    stride, padding = draws.weighted({1: 2, 2: 1}), draws.pick([0, 1, 2])
    access.overhangs |= padding > 0
    subscript = f"{index.position} * {stride} + {tap.position} - {padding}"
    access.add(subscript, max(index.room.value * stride + tap.room.value - 2 * padding, 0))


ONE_TO_ONE: dict[Style, float] = {plain: 30, merged: 2, sliced: 2, backwards: 1, rotated: 1}
ONE_TO_ONE |= {flipped: 1, permuted: 1, paged: 2.5, overhanging: 1}
ANY_STYLE = ONE_TO_ONE | {grouped: 1.5, gathered: 1.5, windowed: 2.5}


def in_memory(indices: list[Index]) -> list[Index]:
    """Puts last an index whose rows are whole vectors, if there is one."""
    return sorted(indices, key=lambda index: (index.room.value % 16 == 0, not index.parent))


def arrange(program: Program, indices: Sequence[Index], styles: dict[Style, float]) -> Access:
    draws = program.draws
    order = list(dict.fromkeys(indices))
    for _ in draws.several("transposed", 0.35):
        order = in_memory(draws.shuffled(order)) if program.large else draws.shuffled(order)
    for index in list(order):
        if index.implies_parent and index.parent in order and not draws.chance(0.2):
            order.remove(index.parent)
    access = Access(program, order)
    styles = styles | {plain: styles[plain] / program.oddness**0.5}
    while access.waiting:
        with draws.part("subscript"):
            crowded = len(access.subscripts) + len(access.waiting) >= MOST_DIMENSIONS
            (merged if crowded else draws.weighted(styles))(access, access.waiting.pop(0))
    return access


def adapted(known: Load, indices: Sequence[Index]) -> str | None:
    """The same load, or the same with one index in place of a longer one."""
    gone = known.indices - set(indices)
    come = set(indices) - known.indices
    if not gone and not come:
        return known.text
    if len(gone) != 1 or len(come) != 1:
        return None
    (old,), (new,) = gone, come
    fits = old.name.isidentifier() and new.offset == old.offset and new.room.value <= old.room.value
    return re.sub(rf"\b{old.name}\b", new.name, known.text) if fits else None


def load(program: Program, type: str, indices: Sequence[Index]) -> str:
    draws = program.draws
    with draws.part("load"):
        again = [text for x in program.loads if x.type == type and (text := adapted(x, indices))]
        if draws.chance(0.5) and again:
            return draws.pick(again)
        text, *others = arrange(program, indices, ANY_STYLE).declare_strands("inputs", type)
        for number, other in enumerate(others):
            text = f"where({indices[-1].position} % 4 == {number}, {other}, {text})"
    program.loads.append(Load(type, frozenset(indices), text))
    return text


def unpacked(program: Program, type: str, indices: Sequence[Index]) -> str:
    """Values of `type` along the last index, in rows of another type, behind a header."""
    draws, along = program.draws, indices[-1]
    with draws.part("unpack"):
        holder = draws.weighted({"u8": 4, "i32": 1, "u16": 1})
        access = arrange(program, indices[:-1][: MOST_DIMENSIONS - 1], ANY_STYLE)
        header = draws.weighted({0: 4, 1: 1, 2: 1, 16: 1})
        elements = -(-along.room.value * BITS[type] // BITS[holder])
        access.add(str(header), header + max(elements, 1) + draws.pick([0, -elements % 16]))
        outside = 0 if access.overhangs else None
        name = program.tensor("inputs", holder, access.extents, outside, dense=True)
    return f"unpack({type}, {subscripted(name, access.subscripts)}, {along.position})"
