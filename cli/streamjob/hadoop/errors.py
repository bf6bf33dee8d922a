"""The exceptions that parsing a command line raises, all before the job starts."""

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason


class UsageError(Exception):
    """The combination of command-line arguments is invalid. The CLI prints usage and exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class HelpRequested(Exception):
    """The arguments contain -help or -info. The CLI prints `text` to stdout and exits 0."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text


def build_argument_error(message: str, hint: str = "-help lists Hadoop's options") -> JobError:
    """Return the error for arguments that are also invalid on Hadoop."""
    return JobError(Reason.BAD_ARGUMENTS, message, hint)


def build_unsupported_error(message: str, hint: str) -> JobError:
    """Return the error for arguments whose result on Hadoop streamjob cannot reproduce."""
    return JobError(Reason.UNSUPPORTED, message, hint)
