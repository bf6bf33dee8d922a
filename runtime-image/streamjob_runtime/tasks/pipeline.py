"""Creates the programs of a step. The output encoding of each is the input encoding of the next."""

from streamjob_api.v1alpha1.inputs import Input
from streamjob_runtime.inputs.reader import includes_key
from streamjob_runtime.programs.base import Program
from streamjob_runtime.programs.factory import resolve_combiner
from streamjob_runtime.tasks.context import TaskAttemptContext
from streamjob_runtime.tasks.map_input import get_source_encoding


def create_mapper(context: TaskAttemptContext, input_spec: Input) -> Program:
    step = context.step
    # The identity mapper parses input without keys as if a script had printed it.
    has_keys = includes_key(input_spec)
    encoding = get_source_encoding(input_spec) if has_keys else step.streams.map_output
    return context.program_factory(input_spec.mapper or step.mapper, "mapper", encoding, context)


def create_combiner(context: TaskAttemptContext) -> Program | None:
    if (spec := resolve_combiner(context.step)) is None:
        return None
    mapper = create_mapper(context, context.step.inputs[0])
    return context.program_factory(spec, "combiner", mapper.output_encoding, context)


def create_reducer(context: TaskAttemptContext) -> Program:
    step = context.step
    upstream = create_combiner(context) or create_mapper(context, step.inputs[0])
    return context.program_factory(step.reducer, "reducer", upstream.output_encoding, context)
