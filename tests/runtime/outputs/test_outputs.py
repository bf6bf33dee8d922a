"""The output files of a job, and the protection of existing files."""

import gzip
import json
import re

import pytest

from streamjob_api.report import FRAMEWORK_GROUP
from streamjob_runtime.storage.filesystem import FilesystemLocation
from streamjob_runtime.tasks.context import MemoryBudget
from tests.support.cli_runner import run_streamjob
from tests.support.workers import build_test_config, create_root, read_output_files, run_job


@pytest.fixture
def run_spec(tmp_path):
    def run_spec(*texts, output=None, **fields):
        root = create_root("filesystem", tmp_path)
        spec = {"inputs": [{"text": text} for text in texts], **fields}
        report = run_job(
            build_test_config(spec | {"output": {"path": "out", **(output or {})}}), root, tmp_path
        )
        return report, read_output_files(root / "out")

    return run_spec


def test_raw_format_preserves_reducer_bytes(run_spec):
    _, files = run_spec("a\n", reducer=r"cat >/dev/null; printf 'x\r\n\0y'")
    assert files == {"part-00000": b"x\r\n\0y", "_SUCCESS": b""}


def test_partial_lines_of_combined_splits_are_separated(run_spec):
    report, files = run_spec(*"abcdefgh", mapper=r"tr -d '\n'", reducers=0)
    assert report.stages[0].task_count < 8
    assert b"\n".join(data for _, data in sorted(files.items()) if data).split() == [
        bytes([letter]) for letter in b"abcdefgh"
    ]


def test_mapper_invocations_have_unique_indices(run_spec):
    _, files = run_spec(*"abcdefgh", mapper="echo $mapreduce_task_partition/$mapreduce_job_maps")
    assert files["part-00000"].split() == [b"%d/8" % number for number in range(8)]


def test_key_changing_combiner_preserves_partition_and_order(run_spec):
    sum_command = "awk '{ n[$1] += $2 } END { for (w in n) print w, n[w] }'"
    texts = ["a 1\nb 1\na 1\nc 1\n", "a 1\nc 1\nc 1\nc 1\n"]
    reducer = f"cat > read; LC_ALL=C sort -c read && {sum_command} read"
    _, files = run_spec(*texts, combiner=sum_command, reducer=reducer, reducers=5)
    assert sorted(b"".join(files.values()).splitlines()) == [b"a 3", b"b 1", b"c 4"]


def test_output_is_independent_of_memory_budget(tmp_path):
    text = "".join(f"{index * 7919 % 101}\t{index % 13}\n" for index in range(5000))
    spec = {
        "inputs": [{"text": text}],
        "combiner": "uniq",
        "reducers": 3,
        "output": {"path": "out"},
    }
    results = []
    for memory in (
        1 << 30,
        MemoryBudget(sort_bytes=30_000, transfer_bytes=2000, deduplication_bytes=1000),
    ):
        root = create_root("filesystem", tmp_path)
        report = run_job(build_test_config(spec), root, tmp_path, memory=memory)
        results.append(
            (
                report.counters[FRAMEWORK_GROUP]["Spilled Records"] > 0,
                read_output_files(root / "out"),
            )
        )
    assert results == [(False, results[0][1]), (True, results[0][1])]


def test_split_by_escapes_directory_names(run_spec):
    values = ["../up", "a/b", "", "_x", "é%", "__HIVE_DEFAULT_PARTITION__"]
    output = {"splitBy": {"field": 2, "name": "v"}, "compression": "gzip"}
    _, files = run_spec(
        "".join(f"{index}\t{value}\n" for index, value in enumerate(values)),
        reducers=0,
        output=output,
    )
    del files["_SUCCESS"]
    assert {name.split("/")[0]: gzip.decompress(data)[:1] for name, data in files.items()} == {
        "v=..%2Fup": b"0",
        "v=a%2Fb": b"1",
        "v=__HIVE_DEFAULT_PARTITION__": b"2",
        "v=_x": b"3",
        "v=%C3%A9%25": b"4",
        "v=%5F_HIVE_DEFAULT_PARTITION__": b"5",
    }


def test_side_files_are_committed_unless_names_conflict(run_spec):
    mapper = 'cat > "${mapreduce_task_output_dir#file:}/%s"'
    _, files = run_spec("a\n", "b\n", mapper=mapper % "copy-$mapreduce_task_partition")
    assert (files["copy-0"], files["copy-1"]) == (b"a\n", b"b\n")
    report, files = run_spec("a\n", "b\n", mapper=mapper % "copy")
    assert (report.failure.reason, files) == ("SideFileClash", {})


def test_failed_attempt_adds_no_counters_or_records(run_spec):
    mapper = "cat; echo reporter:counter:T,n,1 >&2; [[ $mapreduce_task_attempt_id == *_2 ]]"
    report, files = run_spec("a\t1\n", mapper=mapper)
    assert (report.counters["T"], files["part-00000"]) == ({"n": 1}, b"a\t1\n")
    assert report.counters["Job Counters"]["Failed map tasks"] == 2


def test_too_many_counters_fail_the_job(run_spec):
    report, _ = run_spec("a\n", mapper="seq 600 | sed 's/.*/reporter:counter:G,&,1/' >&2")
    assert report.failure.reason == "TooManyCounters"


def run_hadoop_job(directory, *args):
    return run_streamjob(directory, "run", "-mapper", "cat", *args)


def test_overwrite_replaces_output_only_on_success(tmp_path):
    (tmp_path / "in").write_text("a\tb\n")
    (tmp_path / "external").mkdir()
    (tmp_path / "external/unrelated").write_text("kept")
    output_directory = FilesystemLocation(tmp_path / "out", "out")
    (output_directory / "part-00009").write(b"old")
    (tmp_path / "out/link").symlink_to("../external")
    paths = ["-input", "in", "-output", "out"]
    assert run_hadoop_job(tmp_path, *paths).returncode == 5
    assert output_directory.list_names() == ["link", "part-00009"]
    assert "link" in run_hadoop_job(tmp_path, *paths, "--overwrite").stderr
    (tmp_path / "out/link").unlink()
    assert run_hadoop_job(tmp_path, *paths, "-reducer", "false", "--overwrite").returncode == 1
    assert (output_directory / "part-00009").read() == b"old"
    assert run_hadoop_job(tmp_path, *paths, "--overwrite").returncode == 0
    assert read_output_files(output_directory) == {"part-00000": b"a\tb\n", "_SUCCESS": b""}
    assert (tmp_path / "external/unrelated").exists()
    assert not list((output_directory / ".streamjob/work").walk())


@pytest.mark.parametrize(
    ("input_path", "output"),
    [
        ("d", "d"),
        ("d/f", "d"),
        ("d", "d/out"),
        ("*/f", "d"),
        ("link/f", "d"),
        ("d/f", "."),
        ("d", ".."),
    ],
)
def test_output_overlapping_input_is_rejected(tmp_path, input_path, output):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("a\n")
    (tmp_path / "link").symlink_to("d")
    initial_paths = sorted(tmp_path.rglob("*"))
    result = run_hadoop_job(tmp_path, "-input", input_path, "-output", output, "--overwrite")
    assert result.returncode == 1
    assert re.search(r"overlaps|contains the current|contains f, which no job wrote", result.stderr)
    assert sorted(tmp_path.rglob("*")) == initial_paths


def test_missing_input_creates_no_output_directory(tmp_path):
    assert run_hadoop_job(tmp_path, "-input", "nothing", "-output", "out").returncode == 5
    assert not list(tmp_path.iterdir())


def test_control_characters_in_counters_and_stderr_are_escaped(tmp_path):
    (tmp_path / "in").write_text("a\n")
    script = r"printf 'reporter:counter:\033[2J,\033]0;x\a,1\n\033[31mred\n' >&2"
    job = {"inputs": [{"path": "in"}], "mapper": script, "output": {"path": "out"}}
    document = {"apiVersion": "streamjob.dev/v1alpha1", "kind": "StreamingJob", "spec": job}
    (tmp_path / "job.yaml").write_text(json.dumps(document))
    stderr = run_streamjob(tmp_path, "run", "job.yaml").stderr
    assert "\033" not in stderr
    assert r"\x1b[31mred" in stderr
    assert r"\x1b]0;x\x07=1" in stderr
