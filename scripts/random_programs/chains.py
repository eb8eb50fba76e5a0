"""Programs that the search can cut into nests: a chain of temporaries, each of which reduces, scans
or shifts earlier ones, and then statements that store them, add them up or scatter them."""

from collections.abc import Callable

from .accesses import ANY_STYLE, Style, arrange, gathered, load, plain
from .expressions import read, real
from .indices import new_index
from .program import FLOATS, Index, Program, volume
from .scope import Named, Scope
from .statements import guard, name, store_text

ADDED_TYPES = {"f32": 5, "bf16": 1, "f16": 1}
PLAIN: dict[Style, float] = {plain: 1}
JOINS = {"({} + {})": 3, "({} * {})": 3, "tanh({} - {})": 1, "max({}, {})": 1}


def add_indices(program: Program) -> None:
    """Up to two tasks, and two or three axes, all of which one statement may cover."""
    draws = program.draws
    sections = ["tasks" for _ in draws.several("task", 0.7, 0.25)]
    sections += ["axes" for _ in draws.several("axis", 1, 1, 0.4)]
    for left, section in zip(range(len(sections), 0, -1), sections, strict=True):
        room = program.budget // volume([*program.tasks, *program.axes])
        new_index(program, section, min(room, int(3 * room ** (1 / left))), ragged=0.12, least=4)


def some_axes(scope: Scope, *needed: Index) -> Scope:
    extra = [axis for axis in scope.program.axes if scope.draws.chance(0.3)]
    return scope.only(list(dict.fromkeys([*needed, *extra])))


def loaded(scope: Scope) -> str:
    return load(scope.program, scope.draws.weighted(FLOATS), scope.indices)


def term(scope: Scope, latest: Named) -> str:
    """The latest value, with a load or an earlier value whose axes are in scope."""
    known = [value for value in scope.values if set(value.axes) <= set(scope.axes)]
    with scope.draws.part("term"):
        match scope.draws.weighted({"load": 3, "earlier": 3, "any": 1}):
            case "load":
                other = loaded(scope)
            case "earlier":
                other = str(scope.draws.pick(known))
            case _:
                other = real(scope.deeper().deeper())
        return scope.draws.weighted(JOINS).format(latest, other)


def mapped(scope: Scope, latest: Named) -> Named:
    scope = some_axes(scope, *latest.axes)
    return name(scope, scope.draws.weighted({"{}": 3, "bf16({})": 1}).format(term(scope, latest)))


def reduced(scope: Scope, latest: Named) -> Named:
    """Over one axis or two. With a new axis on a load, it is a matrix product."""
    draws = scope.draws
    inner = some_axes(scope, *latest.axes or [draws.pick(scope.program.axes)])
    bound = draws.shuffled(inner.axes)[: 1 + draws.chance(0.25)]
    inside = f"{', '.join(axis.name for axis in bound)}: {term(inner, latest)}"
    forms = {f"sum({inside}) / {volume(bound)}": 4, f"max(max({inside}), -2)": 1}
    return name(scope.only([a for a in inner.axes if a not in bound]), draws.weighted(forms))


def scanned(scope: Scope, latest: Named) -> Named:
    axis = scope.draws.pick(latest.axes or scope.program.axes)
    scope = scope.only(latest.axes).within(axis)
    return name(scope, f"cumsum({axis.name}: {term(scope, latest)}) / {volume([axis])}")


def neighbour(value: Named, axis: Index, step: int) -> str:
    place = f"{axis.name} + {step}"
    there = value.at([place if other == axis else other.name for other in value.axes])
    return f"where({place} >= {axis.low} and {place} < {axis.high}, {there}, 0)"


def shifted(scope: Scope, latest: Named) -> Named:
    """A stencil along one axis, or a read anywhere."""
    if not latest.axes:
        return mapped(scope, latest)
    scope, draws = scope.only(latest.axes), scope.draws
    axis = draws.pick(latest.axes)
    taps = [
        neighbour(latest, axis, draws.pick([1, -1, 2, -8])) for _ in draws.several("tap", 1, 0.6)
    ]
    return name(scope, f"({' + '.join([read(scope, latest), *taps])}) / 2")


def store(scope: Scope, value: Named) -> None:
    scope = some_axes(scope, *value.axes)
    store_text(scope, term(scope, value), is_real=True)


def add_across_tasks(scope: Scope, value: Named) -> None:
    """The target lacks some of the tasks, so this is a sum over them."""
    scope, program = some_axes(scope, *value.axes), scope.program
    kept = [task for task in program.tasks if scope.draws.chance(0.25)]
    styles = ANY_STYLE if scope.draws.chance(0.2) else PLAIN
    type = scope.draws.weighted(ADDED_TYPES)
    target = arrange(program, [*kept, *scope.axes], styles).declare_sum(type)
    scope.lines.append(f"{target} += {term(scope, value)}{guard(scope)}")


def scatter_add(scope: Scope, value: Named) -> None:
    scope = some_axes(scope, *value.axes)
    access = arrange(scope.program, scope.indices, {plain: 1, gathered: 3})
    target = access.declare_sum(scope.draws.weighted(ADDED_TYPES))
    scope.lines.append(f"{target} += {term(scope, value)}{guard(scope)}")


def update_after_reduction(scope: Scope, value: Named) -> None:
    """Each element's new value depends on the old values of others."""
    program = scope.program
    scope = some_axes(scope, *value.axes or [scope.draws.pick(program.axes)])
    tensor = program.tensor(
        "inouts", scope.draws.weighted(ADDED_TYPES), [i.room for i in scope.indices]
    )
    own = Named(tensor, True, scope.axes, tuple(program.tasks))
    total = reduced(scope, own)
    if not set(total.axes) <= set(scope.axes):
        total = name(scope, read(scope, total))
    scope.lines.append(f"{own} = {read(scope, own)} * {total} + {value}{guard(scope)}")


LINKS: dict[Callable[[Scope, Named], Named], float] = {
    mapped: 2,
    reduced: 5,
    scanned: 1,
    shifted: 2,
}
ENDS: dict[Callable[[Scope, Named], None], float] = {store: 5, add_across_tasks: 3, scatter_add: 2}
ENDS |= {update_after_reduction: 2}


def add_chain(body: Scope) -> None:
    draws = body.draws
    first = body.only(body.program.axes[: 1 + draws.chance(0.8)])
    body.values.append(name(first, loaded(first)))
    for _ in draws.several("link", 1, 0.9, 0.7, 0.4, 0.2):
        source = draws.pick(body.values[::-1]) if draws.chance(0.3) else body.values[-1]
        body.values.append(draws.weighted(LINKS)(body, source))
    draws.weighted(ENDS)(body, body.values[-1])
    for _ in draws.several("end", 0.6, 0.3):
        draws.weighted(ENDS)(body, draws.pick(body.values[::-1]))
