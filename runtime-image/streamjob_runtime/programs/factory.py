"""Selects the Program implementation for a step's `mapper`, `combiner` or `reducer` field."""

from collections.abc import Callable

from streamjob_api.v1alpha1.programs import Builtin
from streamjob_api.v1alpha1.programs import Program as ProgramSpec
from streamjob_api.v1alpha1.step import Role, StepSpec
from streamjob_runtime.framing.streams import SourceEncoding
from streamjob_runtime.programs.base import Program, ProgramContext
from streamjob_runtime.programs.script import ScriptProgram
lazy from streamjob_runtime.programs.builtin.program import BuiltinProgram, is_own_combiner
lazy from streamjob_runtime.programs.identity import IdentityProgram

type ProgramFactory = Callable[[ProgramSpec | None, Role, SourceEncoding, ProgramContext], Program]


def create_program(
    spec: ProgramSpec | None, role: Role, input_encoding: SourceEncoding, context: ProgramContext
) -> Program:
    step = context.step
    match spec:
        case None:
            return IdentityProgram(step, input_encoding)
        case Builtin():
            separator = step.key.separator.encode()
            return BuiltinProgram(spec, role, separator, _get_builtin_reducer(step))
        case _:
            return ScriptProgram(spec, role, input_encoding, context)


def resolve_combiner(step: StepSpec) -> ProgramSpec | None:
    """Return `step.combiner`. The default is a built-in reducer that is its own combiner."""
    if step.combiner is None and (reducer := _get_builtin_reducer(step)):
        return reducer if is_own_combiner(reducer) else None
    return step.combiner


def _get_builtin_reducer(step: StepSpec) -> Builtin | None:
    return step.reducer if isinstance(step.reducer, Builtin) else None
