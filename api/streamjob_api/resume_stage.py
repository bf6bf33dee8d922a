"""Selects the stage from which a failed run can be resumed."""

from collections.abc import Sequence

from streamjob_api.errors import Failure
from streamjob_api.reasons import Reason

# In a reduce stage, these reasons indicate invalid output from the step's map stage.
_MAP_OUTPUT_REASONS = {
    Reason.NO_SEPARATOR,
    Reason.BAD_VALUE,
    Reason.SHUFFLE_DAMAGED,
    Reason.SHUFFLE_MISSING,
}


def find_resume_stage(failure: Failure, stage_names: Sequence[str]) -> str | None:
    """Return the stage that caused `failure`, or None if resuming there would keep no stage."""
    if failure.stage not in stage_names:
        return None
    stage_index = stage_names.index(failure.stage)
    if failure.stage.rpartition("-")[2] == "reduce" and failure.reason in _MAP_OUTPUT_REASONS:
        stage_index -= 1
    return stage_names[stage_index] if stage_index > 0 else None
