"""Loads what every worker requires, so that forked workers share it and do not repeat the work."""

import importlib

from streamjob_api.report import (
    AttemptRecord,
    KeyCount,
    OutputFile,
    PartitionRecord,
    Progress,
    Report,
    StageRecord,
)
from streamjob_runtime.state.commit_log import CommitRecord
from streamjob_runtime.state.plan import Plan
from streamjob_runtime.state.results import PhaseResult, StagedFile, TaskManifest, TaskOutput
from streamjob_runtime.state.shuffle_files import MapOutput, ShuffleFile
from streamjob_runtime.system import startup

# pathlib imports glob on first use.
_MODULE_NAMES = ("glob", "streamjob_runtime.worker.worker")
# A model precedes those that contain it, which then reuse its schema.
_MODELS = (
    AttemptRecord,
    KeyCount,
    OutputFile,
    PartitionRecord,
    Progress,
    StagedFile,
    StageRecord,
    Report,
    ShuffleFile,
    MapOutput,
    TaskOutput,
    TaskManifest,
    PhaseResult,
    Plan,
    CommitRecord,
)


def preload_worker() -> None:
    """Import the data path, and build the validators that are otherwise built on first use."""
    startup.load_numpy()
    for module_name in _MODULE_NAMES:
        importlib.import_module(module_name)
    for model in _MODELS:
        model.model_rebuild()
