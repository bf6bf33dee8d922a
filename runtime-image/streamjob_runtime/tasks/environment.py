"""The environment variables that describe a task to its scripts, with Hadoop's names."""

import zlib
from pathlib import Path

from streamjob_api.v1alpha1.step import Stage
from streamjob_api.worker_protocol import RunConfig
from streamjob_runtime.state.plan import Split

_DEPRECATED_NAMES = {
    "mapreduce_job_id": "mapred_job_id",
    "mapreduce_task_id": "mapred_tip_id",
    "mapreduce_task_attempt_id": "mapred_task_id",
    "mapreduce_task_partition": "mapred_task_partition",
    "mapreduce_task_ismap": "mapred_task_is_map",
    "mapreduce_task_output_dir": "mapred_work_output_dir",
    "mapreduce_map_input_file": "map_input_file",
    "mapreduce_map_input_start": "map_input_start",
    "mapreduce_map_input_length": "map_input_length",
}


def build_job_variables(
    config: RunConfig,
    stage: Stage,
    *,
    map_count: int,
    input_urls: list[str],
    output_url: str,
    user_name: str,
) -> dict[str, str]:
    """Return the job-level defaults, which the spec's `env` can override."""
    return {
        "HADOOP_ROOT_LOGGER": "",
        "mapreduce_job_name": config.name,
        "mapreduce_job_user_name": user_name,
        "mapreduce_job_maps": str(map_count),
        "mapreduce_job_reduces": str(stage.step.reducers),
        # Truncated, because execve rejects a variable of 128 KiB.
        "mapreduce_input_fileinputformat_inputdir": ",".join(map(_to_uri, input_urls))[:20_000],
        "mapreduce_output_fileoutputformat_outputdir": _to_uri(output_url),
    }


def build_task_variables(
    run_id: str, stage: Stage, attempt_index: int, side_directory: Path, task_index: int
) -> dict[str, str]:
    job_id = f"{zlib.crc32(run_id.encode())}_0001"
    task_id = f"{job_id}_{stage.kind[0]}_{task_index:06d}"
    return _add_deprecated_names(
        mapreduce_job_id=f"job_{job_id}",
        mapreduce_task_id=f"task_{task_id}",
        mapreduce_task_attempt_id=f"attempt_{task_id}_{attempt_index}",
        mapreduce_task_partition=str(task_index),
        mapreduce_task_ismap=str(stage.kind == "map").lower(),
        mapreduce_task_output_dir=_to_uri(str(side_directory)),
    )


def build_split_variables(split: Split) -> dict[str, str]:
    return _add_deprecated_names(
        mapreduce_map_input_file=_to_uri(split.url),
        mapreduce_map_input_start=str(split.start),
        mapreduce_map_input_length=str(split.end - split.start),
    )


def _add_deprecated_names(**variables: str) -> dict[str, str]:
    return variables | {_DEPRECATED_NAMES[name]: value for name, value in variables.items()}


def _to_uri(url: str) -> str:
    return f"file:{url}" if url.startswith("/") else url
