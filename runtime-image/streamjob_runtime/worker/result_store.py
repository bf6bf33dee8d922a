"""A worker's cache of the results of finished phases, which never change once they are stored."""

from streamjob_api.report import Report
from streamjob_runtime.state.layout import RunLayout
from streamjob_runtime.state.results import PhaseResult, require_phase_result


class RunFailedError(Exception):
    """A phase has a stored failure, so `report` is the final report of the run."""

    def __init__(self, report: Report) -> None:
        self.report = report


class PhaseResultStore:
    """Contains only successful results. Adding or reading a failed one raises RunFailedError."""

    def __init__(self, layout: RunLayout) -> None:
        self._layout = layout
        self._results: dict[str, PhaseResult] = {}

    def is_cached(self, phase_name: str) -> bool:
        return phase_name in self._results

    def get_result(self, phase_name: str) -> PhaseResult:
        """Return the result of a finished phase. Raise WorkFilesMissing if none is stored."""
        if phase_name not in self._results:
            result_file = self._layout.locate_phase_result(phase_name)
            self.add_result(phase_name, require_phase_result(result_file))
        return self._results[phase_name]

    def add_result(self, phase_name: str, result: PhaseResult) -> None:
        if result.report.failure:
            raise RunFailedError(result.report)
        self._results[phase_name] = result
