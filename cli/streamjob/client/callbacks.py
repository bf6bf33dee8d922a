"""The callbacks through which client operations report to their caller while they run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

type AdvanceProgress = Callable[[int], None]  # called with the byte count of each copied chunk
type TrackTransfer = Callable[[str, int | None], AbstractContextManager[AdvanceProgress]]


@dataclass(frozen=True)
class Callbacks:
    """Each callback does nothing by default, and may be called from any thread.

    `on_notice` receives one unescaped line for the user. `track_transfer` receives the title of a
    transfer and its total byte count, if known. Its context lasts as long as the transfer.
    """

    on_notice: Callable[[str], None] = lambda message: None
    track_transfer: TrackTransfer = lambda title, total_bytes: nullcontext(lambda byte_count: None)


NO_CALLBACKS = Callbacks()
