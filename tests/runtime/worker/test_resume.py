"""Resume rejects every change that could affect a kept stage, and accepts the others."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.parsing import parse_spec
from streamjob_api.worker_protocol import RunConfig
from streamjob_runtime.worker import resume
from streamjob_runtime.worker.variable_digests import VariableDigester
from tests.support.cli_runner import ENVIRON, SCRIPTS_DIRECTORY
from tests.support.inputs import create_resolver_at, write_files
from tests.support.workspaces import write_wheel

FILES = {
    "code/map.sh": '# feeds code/reduce.sh\nsed "s/^/$PREFIX/"\n',
    "code/reduce.sh": "exit 1\n",
    "code/table": "old\n",
    "code/.netrc": "dummy\n",
}
SECRET_VARIABLE = {"name": "PIN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}
SPEC = {
    "inputs": [{"text": "a\t1\n"}],
    "ship": [{"path": "code"}],
    "files": {"inline": "old"},
    "env": [{"name": "MODE", "value": "old"}, SECRET_VARIABLE],
    "mapper": "sh code/map.sh",
    "reducer": "sh code/reduce.sh",
    "maxAttempts": 1,
    "parallelism": 1,
    "output": {"path": "out"},
}


def build_environ(directory):
    return ENVIRON | {"XDG_STATE_HOME": str(directory / "state"), "PIN": "1234", "PREFIX": "x"}


def run_spec(directory, spec, *options):
    job = {"apiVersion": "streamjob.dev/v1alpha1", "kind": "StreamingJob", "spec": spec}
    (directory / "job.yaml").write_text(json.dumps(job))
    command = [SCRIPTS_DIRECTORY / "streamjob", "run", "job.yaml", *options]
    environ = build_environ(directory)
    return subprocess.run(command, cwd=directory, env=environ, capture_output=True, text=True)


def choose_run(directory, spec, variables):
    spec = parse_spec(spec | {"resumeFrom": "reduce"})
    config = RunConfig(run="new", name="job", spec=spec, base_url=str(directory))
    return resume.choose_run(
        config, 0, create_resolver_at(directory), build_environ(directory) | variables
    )


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("failed")
    write_files(directory, FILES)
    assert "--resume-from reduce" in run_spec(directory, SPEC).stderr
    return directory


@pytest.fixture
def directory(failed_run):
    """The failed run, with its shipped files written again and so with new versions."""
    shutil.rmtree(failed_run / "code")
    write_files(failed_run, FILES)
    return failed_run


@pytest.mark.parametrize(
    ("fields", "files", "variables", "expected_message"),
    [
        ({}, {"code/map.sh": "cat"}, {}, "stage map may have used changed: code/map.sh"),
        ({}, {"code/table": "new\n"}, {}, "changed: code/table"),
        ({}, {"code/added": ""}, {}, "changed: code/added"),
        ({"files": {"inline": "new"}}, {}, {}, "changed: inline"),
        ({"files": {}}, {}, {}, "changed: inline"),
        ({"reducer": "cat code/table"}, {"code/table": "new\n"}, {}, "changed: code/table"),
        ({"allowChanged": ["inline"]}, {"code/table": "new\n"}, {}, "changed: code/table"),
        ({"allowChanged": ["tabel"]}, {}, {}, "names no file of a kept stage: tabel"),
        ({"mapper": "cat"}, {}, {}, "mapper changed"),
        ({"combiner": "cat"}, {}, {}, "combiner changed"),
        ({"okExitCodes": [0, 1]}, {}, {}, "okExitCodes changed"),
        ({"pip": ["regex"]}, {}, {}, "pip changed"),
        ({"image": "other"}, {}, {}, "image changed"),
        ({"envFrom": [{"secretRef": {"name": "a"}}]}, {}, {}, "envFrom changed"),
        ({"podTemplate": {"spec": {"volumes": [{"name": "a"}]}}}, {}, {}, "podTemplate changed"),
        ({"output": {"path": "out", "format": "hadoop"}}, {}, {}, "output.format changed"),
        ({"env": [{"name": "MODE", "value": "new"}, SECRET_VARIABLE]}, {}, {}, "env MODE changed"),
        ({}, {}, {"PIN": "4321"}, "env PIN changed"),
        ({}, {}, {"PREFIX": "y"}, "env PREFIX changed"),
        ({}, {}, {"XDG_STATE_HOME": "", "HOME": ""}, "env PIN cannot be compared"),
    ],
)
def test_relevant_change_is_rejected(directory, fields, files, variables, expected_message):
    write_files(directory, files)
    with pytest.raises(JobError, match=expected_message) as error:
        choose_run(directory, SPEC | fields, variables)
    assert error.value.failure.reason == "CannotResume"


@pytest.mark.parametrize(
    ("fields", "files", "expected_suffix"),
    [
        ({}, {"code/reduce.sh": "cat"}, "since then: code/reduce.sh"),
        ({"reducer": "sh code/new.sh"}, {"code/new.sh": "cat"}, "since then: code/new.sh"),
        ({"allowChanged": ["./code/table"]}, {"code/table": "new"}, "since then: code/table"),
        ({"reducer": "echo $UNRELATED", "maxAttempts": 2, "pipTimeout": 5}, {}, "kept map"),
        ({"resources": {"limits": {"memory": "1Gi"}}}, {}, "kept map"),
        ({"podTemplate": {"spec": {"nodeSelector": {"a": "b"}}}}, {}, "kept map"),
    ],
)
def test_irrelevant_change_is_accepted(directory, fields, files, expected_suffix):
    write_files(directory, files)
    assert choose_run(directory, SPEC | fields, {"UNRELATED": "1"}).note.endswith(expected_suffix)


@pytest.mark.parametrize(
    ("name", "value", "expects_key"),
    [
        ("MODE", "fast", False),
        ("DB_PASS", "x", True),
        ("SSHKEY", "x", True),
        ("INDEX_TOKEN", "x", True),
        ("DSN", "Server=a;Pwd=x", True),
        ("OPTIONS", "--password x", True),
        ("DATABASE", "postgres://user:x@host/db", True),
    ],
)
def test_sensitive_literal_has_a_keyed_digest(name, value, expects_key, tmp_path):
    spec = parse_spec(SPEC | {"env": [{"name": name, "value": value}]})
    config = RunConfig(run="run", name="job", spec=spec, base_url=str(tmp_path))
    VariableDigester(config, build_environ(tmp_path)).digest_declared(spec.resolve_steps()[0])
    assert (tmp_path / "state/streamjob/resume.key").exists() == expects_key


def test_key_is_private(failed_run):
    assert (failed_run / "state/streamjob/resume.key").stat().st_mode & 0o777 == 0o600


def test_allow_changed_resumes_with_the_kept_output(tmp_path):
    write_files(tmp_path, FILES)
    assert run_spec(tmp_path, SPEC).returncode == 1
    write_files(tmp_path, {"code/reduce.sh": "cat - code/table", "code/table": "new\n"})
    assert "requires --resume-from" in run_spec(tmp_path, SPEC, "--allow-changed=inline").stderr
    result = run_spec(tmp_path, SPEC, "--resume-from=reduce", "--allow-changed=code/table")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out/part-00000").read_text() == "xa\t1\nnew\n"
    assert result.stderr.count(".netrc") == 1


def test_changed_side_input_is_rejected(tmp_path):
    def build_spec(side_step):
        steps = [{"name": name, "inputs": [{"text": name}], "reducers": 0} for name in "ab"]
        last_step = {"name": "c", "mapper": "cat - side", "reducer": "false"}
        steps.append(last_step | {"ship": [{"step": side_step, "name": "side"}]})
        return {"steps": steps, "maxAttempts": 1, "output": {"path": "out"}}

    assert run_spec(tmp_path, build_spec("a")).returncode == 1
    result = run_spec(tmp_path, build_spec("b"), "--resume-from=c-reduce")
    assert "that stage c-map may have used changed: side" in result.stderr


def test_second_resume_compares_the_reducer_that_ran(tmp_path):
    write_wheel(tmp_path / "wheels", "greet", "def main(): print('hello')")

    def build_spec(reducer_script, last_mapper):
        first_step = {"name": "a", "reducer": "r.sh", "ship": [{"path": "wheels"}]}
        return {
            "inputs": [{"text": "a\t1\n"}],
            "files": {"r.sh": reducer_script},
            "pip": ["greet"],
            "steps": [first_step, {"name": "b", "mapper": last_mapper, "reducers": 0}],
            "maxAttempts": 1,
            "output": {"path": "out"},
        }

    assert "from a-reduce" in run_spec(tmp_path, build_spec("false", "false")).stderr
    result = run_spec(tmp_path, build_spec("cat", "false"), "--resume-from=a-reduce")
    assert "from b-map" in result.stderr
    result = run_spec(tmp_path, build_spec("false", "cat"), "--resume-from=b-map")
    assert "that stage a-reduce may have used changed: r.sh" in result.stderr
    result = run_spec(tmp_path, build_spec("cat", "cat; greet"), "--resume-from=b-map")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out/part-00000").read_text() == "a\t1\nhello\n"


def test_plan_without_fingerprint_is_rejected(tmp_path):
    golden_directory = Path(__file__).parents[2] / "golden/format-1"
    shutil.copytree(golden_directory / "outputs/failed", tmp_path / "out")
    spec = json.loads((golden_directory / "jobs/failed.json").read_text())["spec"]
    with pytest.raises(JobError, match="cannot be resumed by this version"):
        choose_run(tmp_path, spec | {"output": {"path": "out"}}, {})
