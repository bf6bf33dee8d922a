"""Downloads a task's small remote files concurrently, to hide their latency from the mapper."""

import posixpath
from collections.abc import Sequence

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.inputs import Input
from streamjob_runtime.state.plan import Split
from streamjob_runtime.storage.base import CHUNK_BYTES
from streamjob_runtime.storage.resolver import StorageResolver
from streamjob_runtime.system.concurrency import map_concurrently


class Prefetcher:
    def __init__(
        self, splits: Sequence[Split], inputs: Sequence[Input], storage: StorageResolver
    ) -> None:
        self._storage = storage
        # One URL stands for its directory, since resolving each URL is slow for many local files.
        urls = {
            posixpath.dirname(split.url): split.url
            for split in splits
            if inputs[split.input_index].text is None
        }
        remote_directories = {
            directory for directory, url in urls.items() if storage.resolve_url(url).is_remote
        }
        small_splits = [
            split
            for split in splits
            if split.end - split.start == split.size <= CHUNK_BYTES
            and inputs[split.input_index].text is None
            and posixpath.dirname(split.url) in remote_directories
        ]
        self._prefetched_splits = set(small_splits)
        self._downloads = map_concurrently(
            self._download_file, small_splits, concurrent=len(small_splits) > 1
        )
        self._results = zip(small_splits, self._downloads, strict=True)

    def pop_content(self, split: Split) -> bytes | None:
        """Return the file of `split` if it was prefetched. Call this in the order of `splits`."""
        if not self._prefetched_splits or split not in self._prefetched_splits:
            return None
        return next((content for candidate, content in self._results if candidate == split), None)

    def close(self) -> None:
        self._downloads.close()

    def _download_file(self, split: Split) -> bytes | None:
        try:
            return b"".join(self._storage.resolve_url(split.url).read_chunks(version=split.version))
        except OSError, JobError:
            return None  # FileReader repeats the request, and reports its error
