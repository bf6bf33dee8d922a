"""The exceptions of a local run, which callers can import without loading the data path."""


class RunInterruptedError(Exception):
    """The run received the signal `signal_number`, and its workers have exited."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number
