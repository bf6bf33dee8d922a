"""Multi-step jobs with --resume-from, --sample and `streamjob debug`."""

import json
import shlex
import subprocess

import pytest

from tests.support.cli_runner import ENVIRON, run_streamjob


class Pipeline:
    """A job of three steps with a failing last reducer. Each mapper appends to a log file."""

    def __init__(self, directory):
        self.directory = directory
        (directory / "in").mkdir()
        (directory / "in/a").write_text("b\na\nb\n")
        (directory / "last.sh").write_text("echo broken >&2; exit 3\n")
        log_command = f"echo $mapreduce_job_name-%s >> {directory}/mappers.log; "
        self.steps = [
            {
                "name": "one",
                "mapper": log_command % 1 + r"sed 's/$/\t1/'",
                "reducer": {"builtin": "sum"},
            },
            {"name": "two", "mapper": log_command % 2 + "tr a-z A-Z", "reducers": 0},
            {
                "name": "three",
                "mapper": log_command % 3 + "cat",
                "reducer": "last.sh",
                "reducers": 1,
            },
        ]
        self.env = [
            {"name": "API_TOKEN", "value": "dummy-token"},
            {"name": "a b", "value": "$(x) 'y"},
        ]

    def run_command(self, *args):
        spec = {
            "inputs": [{"path": "in"}],
            "ship": [{"path": "last.sh"}],
            "steps": self.steps,
            "env": self.env,
            "maxAttempts": 1,
            "output": {"path": "out"},
        }
        job = {"apiVersion": "streamjob.dev/v1alpha1", "kind": "StreamingJob", "spec": spec}
        (self.directory / "job.yaml").write_text(json.dumps(job))
        return run_streamjob(self.directory, *args)

    def fix_reducer(self):
        (self.directory / "last.sh").write_text("sed 's/^/fixed /'\n")

    def pop_mapper_log(self):
        log_entries = (self.directory / "mappers.log").read_text().split()
        (self.directory / "mappers.log").write_text("")
        return log_entries


@pytest.fixture
def failed_pipeline(tmp_path):
    pipeline = Pipeline(tmp_path)
    pipeline.first_result = pipeline.run_command("run", "job.yaml")
    assert pipeline.first_result.returncode == 1
    assert pipeline.pop_mapper_log() == ["job-1", "job-2", "job-3"]
    return pipeline


def test_printed_resume_command_skips_finished_stages(failed_pipeline):
    command = shlex.split(failed_pipeline.first_result.stderr.splitlines()[-1])
    assert command == ["streamjob", "run", "job.yaml", "--resume-from", "three-reduce"]
    # A resumed run that fails can be resumed again.
    assert failed_pipeline.run_command(*command[1:]).returncode == 1
    failed_pipeline.fix_reducer()
    result = failed_pipeline.run_command(*command[1:])
    assert result.returncode == 0, result.stderr
    assert failed_pipeline.pop_mapper_log() == []
    assert (failed_pipeline.directory / "out/part-00000").read_text() == "fixed A\t1\nfixed B\t2\n"
    assert "have changed since then: last.sh" in result.stderr
    assert not list((failed_pipeline.directory / "out/.streamjob/work").iterdir())


def test_resuming_from_a_map_stage_allows_changes_to_its_step(failed_pipeline):
    failed_pipeline.steps[2] |= {"reducer": "wc -l", "reducers": 2}
    assert (
        failed_pipeline.run_command("run", "job.yaml", "--resume-from", "three-map").returncode == 0
    )
    assert failed_pipeline.pop_mapper_log() == ["job-3"]


def test_resume_is_never_the_default(failed_pipeline):
    failed_pipeline.fix_reducer()
    assert failed_pipeline.run_command("run", "job.yaml").returncode == 0
    assert failed_pipeline.pop_mapper_log() == ["job-1", "job-2", "job-3"]


@pytest.mark.parametrize(
    ("apply_change", "expected_message"),
    [
        (
            lambda pipeline: (pipeline.directory / "in/a").write_text("c\n"),
            "step one: input is changed: ",
        ),
        (
            lambda pipeline: (pipeline.directory / "in/b").write_text("c\n"),
            "step one: input is new: ",
        ),
        (lambda pipeline: pipeline.steps[1].update(mapper="cat"), "step two: mapper changed"),
        (
            lambda pipeline: pipeline.steps[2].update(inputs=[{"step": "one"}]),
            "step three: inputs changed",
        ),
        (lambda pipeline: pipeline.steps[2].update(reducers=2), "step three: reducers changed"),
        (
            lambda pipeline: pipeline.steps[2].update(reducer={"builtin": "sum"}),
            "step three: reducer changed",
        ),
        (
            lambda pipeline: next(pipeline.directory.rglob("three-map/*-shuffle")).unlink(),
            "shuffle was deleted",
        ),
    ],
)
def test_rejected_resume_reports_the_difference(failed_pipeline, apply_change, expected_message):
    failed_pipeline.fix_reducer()
    apply_change(failed_pipeline)
    result = failed_pipeline.run_command("run", "job.yaml", "--resume-from", "three-reduce")
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert not (failed_pipeline.directory / "out/_SUCCESS").exists()


def run_replay_script(directory, debug_stdout):
    script = directory / shlex.split(debug_stdout)[0]
    return subprocess.run([script], env=ENVIRON, capture_output=True, text=True)


def test_debug_rebuilds_the_failed_task_without_secrets(failed_pipeline):
    debug_result = failed_pipeline.run_command("debug", "job.yaml")
    debug_directory = failed_pipeline.directory / "debug-three-reduce-0"
    assert (debug_directory / "stdin").read_text() == "A\t1\nB\t2\n"
    replay_result = run_replay_script(failed_pipeline.directory, debug_result.stdout)
    assert (replay_result.returncode, replay_result.stderr) == (3, "broken\n")
    (debug_directory / "work/last.sh").write_text("echo $mapreduce_task_ismap; cat\n")
    assert (
        run_replay_script(failed_pipeline.directory, debug_result.stdout).stdout
        == "false\nA\t1\nB\t2\n"
    )
    stored_paths = [*debug_directory.rglob("*"), *failed_pipeline.directory.glob("out/**/*")]
    assert not any(b"dummy-token" in path.read_bytes() for path in stored_paths if path.is_file())


def test_debug_rebuilds_any_other_task(failed_pipeline):
    debug_result = failed_pipeline.run_command(
        "debug", "job.yaml", "one-map/0", "--to", "odd = name"
    )
    assert (
        run_replay_script(failed_pipeline.directory, debug_result.stdout).stdout
        == "b\t1\na\t1\nb\t1\n"
    )
    assert (
        "has tasks 0 to 0" in failed_pipeline.run_command("debug", "job.yaml", "one-map/7").stderr
    )


def test_debug_rebuilds_the_stdin_of_a_failed_combiner(tmp_path):
    (tmp_path / "in").write_text("b\t1\na\t2\n")
    args = ["-input", "in", "-output", "out", "-mapper", "cat", "-combiner", "grep x"]
    assert run_streamjob(tmp_path, "run", *args).returncode == 1
    assert run_streamjob(tmp_path, "debug", "--", *args).returncode == 0
    assert (tmp_path / "debug-map-0/stdin").read_text() == "a\t2\nb\t1\n"


def test_sample_prints_each_stage_and_writes_no_output(tmp_path):
    pipeline = Pipeline(tmp_path)
    pipeline.fix_reducer()
    (tmp_path / "in/b").write_text("never\n")
    stdout = pipeline.run_command("run", "job.yaml", "--sample", "2").stdout
    assert stdout.startswith("After one-map:\n  b\t1\n  a\t1\nAfter one-reduce:\n  a\t1\n  b\t1\n")
    assert stdout.endswith("After three-reduce:\n  fixed A\t1\n  fixed B\t1\n")
    assert not (tmp_path / "out").exists()
