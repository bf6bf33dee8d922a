"""The read-only checks before a run starts, so that a rejected job leaves the output unchanged."""

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.worker_protocol import RunConfig
from streamjob_runtime.commit import overwrite
from streamjob_runtime.state.commit_log import CommitLog
from streamjob_runtime.state.layout import START_PHASE, RunLayout
lazy from streamjob_runtime.commit import preflight


def find_rejection(config: RunConfig, layout: RunLayout) -> JobError | None:
    """Return the error that rejects the job, or None if the job is valid or has started.

    The error is returned so that the caller can distinguish it from a raised storage error.
    """
    output, start_result_file = layout.output, layout.locate_phase_result(START_PHASE)
    if start_result_file.stat():
        return None
    try:
        preflight.validate_paths(config)
    except JobError as error:
        return error
    if output.stat():
        return JobError(Reason.OUTPUT_EXISTS, f"the output {output.url} exists, and is a file")
    try:
        overwrite.validate_existing_files(output, config.spec.output)
    except JobError as error:
        # The files may belong to a commit that this run must finish, or to this run's own commit.
        return None if CommitLog(output).has_pending_commit() or start_result_file.stat() else error
    return None
