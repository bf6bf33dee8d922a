"""Builds the Failure for a script from the first rule that matches its outcome."""

from dataclasses import replace

from streamjob_api.errors import Failure
from streamjob_api.reasons import Reason
from streamjob_runtime.programs.diagnosis.outcome import (
    ScriptOutcome,
    find_error_line,
    get_signal_name,
)
from streamjob_runtime.programs.diagnosis.rules import RULES, Cause


def diagnose_failure(outcome: ScriptOutcome) -> Failure:
    # Remove the worker-specific directory, so that equal failures have equal messages.
    stderr = outcome.stderr.replace(f"{outcome.working_directory.resolve()}/", "")
    outcome = replace(outcome, stderr=stderr.replace(f"{outcome.working_directory}/", ""))
    cause = next(
        filter(None, (rule(outcome) for rule in RULES)), Cause(Reason.SCRIPT_FAILED, "", "")
    )
    message = f"the {outcome.role} {_describe_exit(outcome)}"
    if cause.summary:
        message += f" ({cause.summary})"
    if error := find_error_line(outcome.stderr):
        message += f": {error}"
    return Failure(
        reason=cause.reason,
        message=message,
        hint=cause.hint,
        command=outcome.command,
        exit_code=outcome.exit_code,
        stderr=outcome.stderr,
    )


def _describe_exit(outcome: ScriptOutcome) -> str:
    if outcome.timeout_seconds is not None:
        return "timed out"
    name = get_signal_name(outcome.exit_code)
    if outcome.exit_code < 0:
        return f"was killed by {name or f'signal {-outcome.exit_code}'}"
    return f"exited with code {outcome.exit_code}" + (f", which means {name}" if name else "")
