"""A whole program: its tasks, its stages and its schedule."""

from dataclasses import dataclass

from .accesses import in_memory
from .chains import add_chain, add_indices
from .contractions import contraction, factor, sides
from .draws import Draws, Record
from .expressions import real
from .folds import add_fold
from .indices import add_matrix_tasks, add_tasks
from .program import Index, Program
from .reshares import hand_on, use
from .schedules import add_looping_schedule, add_schedule, emulator_options
from .scope import Named, Scope
from .statements import definitions, name, store_text, with_axes, writers
from .stencils import add_stencils

# Points that a statement may cover. Tensor cores make a point cheap.
STREAMING_BUDGETS = {2_000: 3, 20_000: 3, 70_000: 1}
MATRIX_BUDGETS = {400_000: 5, 2_000_000: 1}
LARGE_BUDGETS = {3_000_000: 3, 6_000_000: 1}
LOOPING_BUDGET = 1_200_000
CHAIN_BUDGETS = {500: 3, 4_000: 4, 30_000: 1}


@dataclass(frozen=True)
class Case:
    record: Record
    text: str
    emulator_options: list[str]

    def __str__(self) -> str:
        return f"# On the emulator: {' '.join(self.emulator_options)}\n{self.text}"


def close_map(body: Scope, key: str = "map") -> None:
    if body.over:
        body.program.add("stages", "- map:", f"    over: {body.over.name}", "    body: |")
    else:
        body.program.add("stages", f"- {key}: |")
    indent = " " * (6 if body.over else 4)
    body.program.add("stages", *(indent + line for line in body.lines))


def piece_axis(outer: Scope, loaded: bool) -> Index:
    return outer.another_axis(2 * outer.program.spare, loaded)


def map_stage(outer: Scope) -> None:
    odds = outer.program.rarely(0.25)
    body = outer.body(piece_axis(outer, loaded=True) if outer.draws.chance(odds) else None)
    definitions(body)
    writers(body, 1, 0.25)
    close_map(body)


def reshared_stages(outer: Scope) -> None:
    """A chain of maps in pieces, perhaps with other stages between them."""
    program, draws = outer.program, outer.draws
    handed: list[Named] = []
    for _ in draws.several("link", 1, 0.3, 0.1):
        body = outer.body(piece_axis(outer, loaded=False))
        definitions(body)
        handed = [hand_on(body, handed) for _ in draws.several("reshared", 1, 0.25, 0.1)]
        writers(body, 0.2)
        close_map(body)
        program.add("stages", f"- reshare: [{', '.join(value.name for value in handed)}]")
        outer.values.extend(handed)
        for _ in draws.several("between", 0.12):
            draws.pick([map_stage, fold_stages])(outer)
    body = outer.body(None if draws.chance(0.2) else piece_axis(outer, loaded=True))
    scope = with_axes(body)
    store_text(scope, " + ".join(use(scope, value) for value in handed), is_real=True)
    writers(body, 0.3)
    close_map(body)


def fold_stages(outer: Scope) -> None:
    states = add_fold(outer)
    body = outer.body(None)
    for state in states:
        with outer.draws.part("result"):
            if state == states[-1] or outer.draws.chance(0.6):
                store_text(body.within(*state.axes), str(state), state.is_real)
    writers(body, 0.3)
    close_map(body, "finalize")


def chain_program(draws: Draws) -> Program:
    program = Program(draws, False, False, 0.3, draws.weighted(CHAIN_BUDGETS))
    add_indices(program)
    outer = Scope(program)
    for _ in draws.several("fold", 0.1):
        fold_stages(outer)
    body = outer.body(None)
    add_chain(body)
    close_map(body)
    return program


def stencil_program(draws: Draws) -> Program:
    program = Program(draws, False, False, 0.3, draws.weighted(CHAIN_BUDGETS))
    add_indices(program)
    body = Scope(program).body(None)
    add_stencils(body)
    close_map(body)
    return program


def general_program(draws: Draws) -> Program:
    multiplies = draws.chance(0.7)
    large = draws.chance(0.7 * multiplies)
    oddness = draws.weighted({1: 1, 0.1: 2 * multiplies or 0.3, 0.01: 6 * large})
    budgets = LARGE_BUDGETS if large else MATRIX_BUDGETS if multiplies else STREAMING_BUDGETS
    program = Program(draws, multiplies, large, oddness, draws.weighted(budgets))
    (add_matrix_tasks if large else add_tasks)(program)
    scope = Scope(program)
    kinds = {map_stage: 5, fold_stages: 5, reshared_stages: 2, nested_products: 1 * large}
    if large and not program.has_columns:
        kinds[fold_stages] = 15
    for _ in draws.several("stage", 1, 0.25, 0.06):
        draws.weighted(kinds)(scope)
    add_schedule(program)
    return program


def nested_products(outer: Scope) -> None:
    """One product is a factor of another, as in an MLP; or its softmax is, as in attention."""
    body = outer.body(None)
    scope = with_axes(body)
    axis = scope.another_axis()
    inner = contraction(body.within(axis).deeper(), real)
    inner = outer.draws.pick([inner, f"softmax({axis.name}: {inner})"])
    hidden = name(body.within(axis), f"bf16({inner})")
    weights = factor(scope.within(axis), "bf16", in_memory([*sides(scope)[1], axis]), real)
    store_text(scope, f"sum({axis.name}: {hidden} * {weights}) / 8", is_real=True)
    close_map(body)


def looping_program(draws: Draws) -> Program:
    oddness = draws.weighted({0.01: 6, 0.1: 2, 1: 1})
    program = Program(draws, True, True, oddness, LOOPING_BUDGET)
    add_matrix_tasks(program)
    scope = Scope(program)
    for _ in draws.several("stage", 1, 0.8, 0.25):
        draws.weighted({fold_stages: 5, map_stage: 3, nested_products: 2})(scope)
    add_looping_schedule(program)
    return program


FAMILIES = {
    "general": general_program,
    "chains": chain_program,
    "stencils": stencil_program,
    "loops": looping_program,
}


def generate(source: int | Record, family: str = "general") -> Case:
    """From a seed, or from a record of decisions."""
    draws = Draws(source, family)
    program = FAMILIES[draws.record.label](draws)
    options = emulator_options(program)
    return Case(draws.record, program.text(), options)
