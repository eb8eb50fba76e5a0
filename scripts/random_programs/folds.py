"""Folds. Each kind of state comes with an update and a merge that obey the laws of a fold."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .accesses import in_memory
from .contractions import NARROW_FLOATS, contraction, factor, sides
from .expressions import exact, integer, leading_real, real, truth
from .extremes import stretched
from .indices import find_axis
from .program import Index, volume
from .scope import Named, Scope
from .statements import definitions, name, store_text, writers


@dataclass
class Fold:
    outer: Scope
    body: Scope
    over: Index
    merges: bool
    states: list[Named] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    merge: list[str] = field(default_factory=list)

    def state(self, scope: Scope, initial: str, is_real: bool = True) -> Named:
        state = Named(scope.program.fresh("s"), is_real, scope.axes)
        self.declarations.append(f"{state}: {initial}")
        self.states.append(state)
        return state

    def start(self, scope: Scope) -> str:
        """Of a sum: only a fold that never merges may start from loaded data."""
        return exact(self.outer.only(scope.axes)) if not self.merges else "0"

    def accumulate(self, state: Named, part: str) -> None:
        self.body.lines.append(f"{state} = {state} + {part}")
        self.merge.append(f"{state} = left.{state} + right.{state}")

    def mean(self, term: str) -> str:
        """Only a sum that is added to a state as it is can be kept in parts."""
        t, count = self.over.name, volume([self.over])
        return self.body.draws.pick(
            [f"sum({t}: {term}) / {count}", f"sum({t}: ({term}) / {count})"]
        )

    def term(self, scope: Scope, maker: Callable[[Scope], str] = leading_real) -> str:
        return maker(scope.within(self.over))


def with_state_axes(scope: Scope, *probabilities: float) -> Scope:
    for _ in scope.draws.several("state axis", *probabilities):
        scope = scope.within(scope.another_axis(loaded=False))
    return scope


def total(fold: Fold, scope: Scope) -> None:
    state = fold.state(scope, fold.start(scope))
    fold.accumulate(state, fold.mean(fold.term(scope)))


def mirrored(fold: Fold, scope: Scope) -> None:
    """A sum that reads each chunk of a temporary backwards."""
    state, t = fold.state(scope, "0"), fold.over.name
    term = name(scope.within(fold.over), fold.term(scope))
    backwards = term.at([*(axis.name for axis in scope.axes), f"begin({t}) + end({t}) - 1 - {t}"])
    fold.accumulate(state, fold.mean(backwards))


def product(fold: Fold, scope: Scope) -> None:
    state = fold.state(scope, "0")
    fold.accumulate(state, contraction(scope, real, [fold.over]))


def count(fold: Fold, scope: Scope) -> None:
    state = fold.state(scope, f"{scope.draws.pick(['i64', 'i32'])}(0)", is_real=False)
    fold.accumulate(state, f"sum({fold.over.name}: {fold.term(scope, integer)})")


def extreme(fold: Fold, scope: Scope) -> None:
    pick, initial = scope.draws.pick([("max", -3), ("min", 3)])
    state = fold.state(scope, f"{scope.draws.pick(['f32', 'f32', 'bf16', 'f16'])}({initial})")
    scope.lines.append(f"{state} = {pick}({state}, {pick}({fold.over.name}: {fold.term(scope)}))")
    fold.merge.append(f"{state} = {pick}(left.{state}, right.{state})")


def latest(fold: Fold, scope: Scope) -> None:
    """The last place where a condition holds: its merge does not commute."""
    state, t = fold.state(scope, "i32(-1)", is_real=False), fold.over
    found = name(scope, f"max({t.name}: where({fold.term(scope, truth)}, {t.position}, -1))")
    scope.lines.append(f"{state} = where({found} >= 0, {found}, {state})")
    fold.merge.append(f"{state} = where(right.{state} >= 0, right.{state}, left.{state})")


def alternating(fold: Fold, scope: Scope) -> None:
    """A sum whose signs alternate back from the end. Its merge does not commute either."""
    t = fold.over.name
    state, sign = fold.state(scope, "0"), fold.state(scope.only([]), "1")
    flip = name(scope.only([]), f"1 - (end({t}) - begin({t})) % 2 * 2")
    term = f"{fold.term(scope)} * (1 - (end({t}) - 1 - {t}) % 2 * 2)"
    scope.lines.append(f"{state} = {state} * {flip} + {fold.mean(term)}")
    scope.lines.append(f"{sign} = {sign} * {flip}")
    fold.merge.append(f"{state} = left.{state} * right.{sign} + right.{state}")
    fold.merge.append(f"{sign} = left.{sign} * right.{sign}")


def weighted(fold: Fold, scope: Scope) -> None:
    """A sum weighted by exponentials, against a running maximum: two contractions in a chain."""
    t, rows, draws = fold.over, scope.only([]), scope.draws
    top, mass, state = fold.state(rows, "lowest"), fold.state(rows, "0"), fold.state(scope, "0")
    fold.states.remove(top)  # it is too large to compute with
    text = stretched(rows, fold.term(rows))
    for _ in draws.several("mask", 0.25):
        text = f"where({fold.term(rows.deeper(), truth)}, {text}, -inf)"
    score = name(rows.within(t), text)
    new = name(rows, f"max({top}, max({t.name}: {score}))")
    weight, keep = name(rows.within(t), f"exp({score} - {new})"), name(rows, f"exp({top} - {new})")
    if scope.program.multiplies:
        type = draws.weighted(NARROW_FLOATS | {"f8e4m3": 0.3, "f8e5m2": 0})
        shared = [index for index in sides(rows.within(t))[1] if index != t]
        values = factor(scope.within(t), type, in_memory([*shared, t, *scope.axes]), real)
        spread = 2 ** (volume([t]).bit_length() // 2)
        part = f"sum({t.name}: {type}({weight} / {spread}) * {values})"
    else:
        part = fold.mean(f"{weight} * {fold.term(scope)}")
    scope.lines.append(f"{mass} = {mass} * {keep} + {fold.mean(str(weight))}")
    scope.lines.append(f"{state} = {state} * {keep} + {part}")
    scope.lines.append(f"{top} = {new}")
    fold.merge.append(f"{top} = max(left.{top}, right.{top})")
    for x in (mass, state):
        parts = (f"{side}.{x} * exp({side}.{top} - {top})" for side in ("left", "right"))
        fold.merge.append(f"{x} = {' + '.join(parts)}")


def carried(fold: Fold, scope: Scope) -> None:
    """A running sum that the body stores."""
    t, is_real = fold.over.name, not scope.draws.chance(0.5)
    state = fold.state(scope, fold.start(scope) if is_real else "i64(0)", is_real)
    text = f"{fold.term(scope)} / {volume([fold.over])}" if is_real else fold.term(scope, integer)
    term = name(scope.within(fold.over), text, is_real)
    store_text(scope.within(fold.over), f"{state} + cumsum({t}: {term})", is_real)
    fold.accumulate(state, f"sum({t}: {term})")


def recurrence(fold: Fold, scope: Scope) -> None:
    """For step: 1. The new state is any function of the old ones, damped so that errors fade."""
    is_real = not scope.draws.chance(0.25)
    state = fold.state(scope, fold.start(scope) if is_real else "i32(1)", is_real)
    scope.values.append(state)
    if is_real:
        scope.lines.append(f"{state} = {state} / 2 + tanh({fold.term(scope)}) / 16")
    else:
        scope.lines.append(f"{state} = ({state} * 3 + {fold.term(scope, integer)}) % 1009")


def kinds(fold: Fold) -> dict[Callable[[Fold, Scope], None], float]:
    if fold.body.stepped:
        return {recurrence: 1}
    chained = 30 if fold.body.program.large else 12 * fold.body.program.multiplies
    usual = {total: 3, count: 1.5, extreme: 1.5, latest: 1, alternating: 1.5, mirrored: 0.7}
    weighting = 1.5 + 2 * chained * (not fold.body.program.has_columns)
    return usual | {weighted: weighting, product: chained, carried: 1 if fold.merges else 3}


def add_fold(outer: Scope) -> list[Named]:
    """Returns its states."""
    program, draws = outer.program, outer.draws
    form = draws.weighted({"ordered": 2, "merged": 6, "stepped": 0.5 if program.multiplies else 2})
    spare = 8 * program.spare if form == "stepped" else draws.pick([program.spare, 16])
    if program.has_columns and form != "stepped":
        spare = 1
    elif program.large and form != "stepped":
        spare = 64
    over = find_axis(program, [], spare=spare, folded=True)
    fold = Fold(outer, outer.body(over, form == "stepped"), over, form == "merged")
    definitions(fold.body)
    first = program.axis_odds(0.85 if program.multiplies else 0.5)
    for _ in draws.several("state", 1, 0.3, program.rarely(0.1)):
        scope = with_state_axes(fold.body, first, program.rarely(0.15))
        draws.weighted(kinds(fold))(fold, scope)
    if not fold.merges:
        writers(fold.body, 0.2 if program.large else 0.5)

    program.add("stages", "- partial:", f"    over: {over.name}")
    program.add("stages", *["    step: 1"] * fold.body.stepped, "    state:")
    program.add("stages", *(f"      {line}" for line in fold.declarations), "    body: |")
    program.add("stages", *(f"      {line}" for line in fold.body.lines))
    if fold.merges:
        program.add("stages", "- reduce: |", *(f"    {line}" for line in fold.merge))
    outer.values.extend(fold.states)
    return fold.states
