"""The output and the status of jobs created with `kubectl apply`."""

import hashlib
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import yaml

from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM
from tests.support.cluster import ROOT, build_claim

WORDCOUNT_JOB_FILE = ROOT / "examples/wordcount-job.yaml"


def run_wordcount(ns):
    ns.kubectl("apply", "-f", WORDCOUNT_JOB_FILE)
    status = ns.wait_until_succeeded("wordcount")
    inputs = yaml.safe_load(WORDCOUNT_JOB_FILE.read_text())["spec"]["inputs"]
    counts = Counter(word for source in inputs for word in source["text"].split())
    output_lines = ns.streamjob("cat", "wordcount").stdout.decode().splitlines()
    assert sorted(output_lines) == sorted(f"{word}\t{count}" for word, count in counts.items())
    assert status["preview"] == output_lines[:10]
    assert status["counters"]["Wordcount"] == {"Words": counts.total()}


def test_wordcount_runs_with_only_kubectl_apply(ns):
    run_wordcount(ns)
    heading, row = ns.kubectl("get", "sj").splitlines()
    assert heading.split() == ["NAME", "PHASE", "MAPS", "REDUCES", "DURATION", "MESSAGE"]
    assert row.split()[:4] == ["wordcount", "Succeeded", "2/2", "3/3"]
    assert ns.get_object("pvc", DEFAULT_CLAIM)["spec"]["accessModes"] == ["ReadWriteOnce"]
    assert [
        job["spec"]["completionMode"] for job in ns.list_objects("jobs", "streamjob.dev/run")
    ] == ["Indexed"] * 2
    event_counts = Counter(
        event["reason"]
        for event in ns.list_objects("events")
        if event["source"].get("component") == "streamjob"
    )
    assert (
        event_counts["StageStarted"],
        event_counts["StageSucceeded"],
        event_counts["Succeeded"],
    ) == (2, 2, 1)

    ns.kubectl("delete", "sj", "wordcount", "--cascade=foreground")
    assert not ns.list_pods("wordcount")
    assert b"_SUCCESS" in ns.run_shell("ls wordcount-out")


def test_wordcount_uses_two_nodes_with_shared_volume(ns, shared_class):
    ns.apply(build_claim(DEFAULT_CLAIM, shared_class, "ReadWriteMany"))
    run_wordcount(ns)
    assert len(ns.get_used_nodes("wordcount-")) == 2


def read_text_corpus(min_bytes):
    text = bytearray()
    for root in (sys.prefix, sys.base_prefix, "/usr/share/doc"):
        for file in sorted(Path(root).rglob("*")):
            if file.suffix in (".py", ".pyi", ".h", ".json", ".rst", ".txt") and file.is_file():
                text += file.read_bytes() + b"\n"
            if len(text) >= min_bytes:
                return bytes(text)
    raise AssertionError(f"this machine has only {len(text)} bytes of text")


def test_cluster_local_and_shell_pipeline_outputs_are_equal(ns, tmp_path):
    text = read_text_corpus(100 << 20)
    (tmp_path / "text").write_bytes(text)
    mapper, reducer = r"tr -s ' \t\r' '\n' | grep -av '^$'", "cut -f 1 | uniq -c"
    env = [{"name": "LC_ALL", "value": "C"}]
    ns.apply(build_claim(DEFAULT_CLAIM))
    ns.run_shell("cat >text", stdin=text)
    spec = {"inputs": [{"path": "text"}], "mapper": mapper, "reducer": reducer, "reducers": 4}
    ns.create_job("words", **spec, env=env, parallelism=3)
    (tmp_path / "job.yaml").write_text(json.dumps(ns.get_object("sj", "words") | {"status": {}}))
    ns.streamjob("run", "job.yaml", cwd=tmp_path)
    pipeline = f"export LC_ALL=C; cat text | {mapper} | sort | {reducer}"
    expected = subprocess.check_output(pipeline, shell=True, cwd=tmp_path)

    ns.wait_until_succeeded("words")
    parts = {part.name: part.read_bytes() for part in sorted(tmp_path.glob("words-out/part-*"))}
    checksums = "".join(
        f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in parts.items()
    )
    assert len(parts) == 4
    assert ns.run_shell("cd words-out; sha256sum part-*").decode() == checksums
    assert sorted(b"".join(parts.values()).split(b"\n")) == sorted(expected.split(b"\n"))


def test_status_includes_results_larger_than_termination_message(ns):
    counters = "seq 100 | sed 's/.*/reporter:counter:Custom,a rather long name of counter &,&/' >&2"
    steps = [
        {"name": "pad", "mapper": "awk '{printf \"%0200d\\n\", $1}'", "reducers": 0},
        {"name": "sort", "reducer": f"cat; {counters}"},
    ]
    text = "".join(f"{value}\n" for value in range(60, 0, -1))
    ns.create_job(
        "steps", inputs=[{"text": text}], steps=steps, output={"path": "out", "preview": 50}
    )
    status = ns.wait_until_succeeded("steps")
    assert [(stage["name"], stage["state"], stage["done"]) for stage in status["stages"]] == [
        ("pad-map", "Succeeded", 1),
        ("sort-map", "Succeeded", 1),
        ("sort-reduce", "Succeeded", 1),
    ]
    assert status["preview"] == [f"{value:0200}" for value in range(1, 51)]
    assert sum(status["counters"]["Custom"].values()) == 5050


def test_get_and_describe_show_script_failure(ns):
    script = "import sys\nprint('\\x1b[2Jnoise ' * 600, file=sys.stderr)\nint(input())\n"
    ns.create_job(
        "bad", inputs=[{"text": "seven\n"}], mapper="python3 m.py", files={"m.py": script}
    )
    status = ns.wait_until_finished("bad")
    assert (status["phase"], status["failure"]["exitCode"]) == ("Failed", 1)
    assert "ValueError" in ns.kubectl("get", "sj")
    description = ns.kubectl("describe", "sj", "bad")
    assert all(text in description for text in ("Traceback", "line 3", "python3 m.py"))
    assert "\x1b" not in status["failure"]["stderr"]
    assert b"_SUCCESS" not in ns.run_shell("ls bad-out")


def test_pod_settings_apply_to_script(ns):
    ns.kubectl(
        "create", "secret", "generic", "variables", "--from-literal=ONE=1", "--from-literal=k=2"
    )
    ns.kubectl("create", "serviceaccount", "runner")
    source = {"secretKeyRef": {"name": "variables", "key": "k"}}
    worker = {"name": "worker", "env": [{"name": "THREE", "value": "3"}]}
    count_token_files = "ls /var/run/secrets/kubernetes.io 2>/dev/null | wc -l"
    ns.create_job(
        "env",
        inputs=[{"text": "x\n"}],
        mapper=f'cat >/dev/null; echo "$ONE $TWO $THREE $TEXT $(id -u) $({count_token_files})"',
        reducers=0,
        env=[{"name": "TWO", "valueFrom": source}, {"name": "TEXT", "value": "$(ONE)"}],
        envFrom=[{"secretRef": {"name": "variables"}}],
        serviceAccountName="runner",
        resources={"limits": {"memory": "300Mi", "cpu": 1}, "requests": {"cpu": 0.05}},
        podTemplate={"metadata": {"labels": {"team": "a"}}, "spec": {"containers": [worker]}},
        output={"path": "out", "preview": 1},
    )
    assert ns.wait_until_succeeded("env")["preview"] == ["1 2 3 $(ONE) 65532 0"]
    [job] = ns.list_objects("jobs")
    template = job["spec"]["template"]
    assert template["metadata"]["labels"]["team"] == "a"
    assert template["spec"]["serviceAccountName"] == "runner"
    assert template["spec"]["containers"][0]["resources"]["limits"]["memory"] == "300Mi"
