"""Access a test cluster through kubectl and the streamjob command line."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kubernetes import client, config
lazy import boto3

from streamjob_api.kubernetes import pod_template, settings
from streamjob_api.kubernetes.labels import JOB_LABEL, STAGE_LABEL, WORKER_CONTAINER, to_dns_label
from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM, Mount, get_mount_path
from streamjob_api.v1alpha1.job import API_VERSION, GROUP, KIND, PLURAL, VERSION
from streamjob_api.v1alpha1.pods import PodSettings

ROOT = Path(__file__).parents[2]
STREAMJOB = str(Path(sys.executable).with_name("streamjob"))
DEFAULT_TIMEOUT_SECONDS = 180  # concurrent tests share few cores


def wait_until(condition, description, timeout=DEFAULT_TIMEOUT_SECONDS, poll_interval=1):
    """Return the first true result of `condition`. `description` is a string or a function."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"timed out: {description() if callable(description) else description}"
        )
        time.sleep(poll_interval)
    return result


def build_streaming_job(name, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    spec = {"output": {"path": f"{name}-out"}} | spec
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}


def build_claim(name, storage_class=None, access_mode="ReadWriteOnce"):
    spec = {"accessModes": [access_mode], "resources": {"requests": {"storage": "5Gi"}}}
    spec |= {"storageClassName": storage_class} if storage_class else {}
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def build_quota(name, **hard_limits):
    spec = {"hard": hard_limits}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": spec}


@dataclass(frozen=True)
class Namespace:
    name: str
    kubeconfig: Path  # its context defaults to this namespace

    @classmethod
    def create(cls, kubeconfig, prefix, directory):
        """Create a namespace that admits only restricted Pods, with a kubeconfig in `directory`."""
        view_command = [
            "kubectl",
            "--kubeconfig",
            kubeconfig,
            "config",
            "view",
            "--flatten",
            "--minify",
        ]
        contents = json.loads(subprocess.check_output([*view_command, "-o", "json"]))
        name = f"{prefix}-{os.urandom(4).hex()}"
        contents["contexts"][0]["context"]["namespace"] = name
        namespace = cls(name, Path(directory, f"{name}.kubeconfig"))
        namespace.kubeconfig.touch(0o600)
        namespace.kubeconfig.write_text(json.dumps(contents))
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        namespace.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        wait_until(
            lambda: namespace.list_objects("serviceaccounts"),
            "a service account",
            poll_interval=0.1,
        )
        return namespace

    def delete(self):
        self.kubectl("delete", "namespace", self.name, "--wait=false", "--ignore-not-found")

    @property
    def env(self):
        """The environment of commands, with dummy keys and a local endpoint for S3."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")}
        return inherited | {
            "KUBECONFIG": str(self.kubeconfig),
            "AWS_ACCESS_KEY_ID": os.environ.get("STREAMJOB_TEST_S3_KEY", "dummy"),
            "AWS_SECRET_ACCESS_KEY": os.environ.get("STREAMJOB_TEST_S3_SECRET", "dummy"),
            "AWS_ENDPOINT_URL": os.environ.get("STREAMJOB_TEST_S3_ENDPOINT", "http://127.0.0.1:1"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def run(self, *command, stdin=None, check=True, cwd=None):
        result = subprocess.run(
            list(map(str, command)), input=stdin, capture_output=True, env=self.env, cwd=cwd
        )
        assert not check or result.returncode == 0, result.stderr.decode(errors="replace")
        return result

    def kubectl(self, *args, stdin=None, check=True):
        """Run kubectl and return its stdout, followed by its stderr if `check` is false."""
        result = self.run("kubectl", *args, stdin=stdin and stdin.encode(), check=check)
        return (result.stdout if check else result.stdout + result.stderr).decode()

    def streamjob(self, *args, stdin=None, check=True, cwd=None):
        return self.run(STREAMJOB, *args, stdin=stdin, check=check, cwd=cwd)

    def get_object(self, kind, name, namespace=None):
        namespace_args = ("--namespace", namespace or self.name)
        return json.loads(self.kubectl("get", kind, name, *namespace_args, "-o", "json"))

    def list_objects(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, "-l", selector, "-o", "json"))["items"]

    def apply(self, *manifests, check=True):
        stream = "\n".join(map(json.dumps, manifests))
        return self.kubectl("apply", "-f", "-", stdin=stream, check=check)

    def patch_job(self, name, check=True, **spec):
        patch = json.dumps({"spec": spec})
        return self.kubectl("patch", "sj", name, "--type=merge", "-p", patch, check=check)

    def create_job(self, name, **spec):
        self.apply(build_streaming_job(name, **spec))

    @cached_property
    def api(self):
        return client.CustomObjectsApi(config.new_client_from_config(str(self.kubeconfig)))

    def get_status(self, name):
        """Return the job's status from the API: polling with kubectl uses too much CPU."""
        job = self.api.get_namespaced_custom_object(GROUP, VERSION, self.name, PLURAL, name)
        return job.get("status", {})

    def wait_for_status(self, name, predicate, timeout=DEFAULT_TIMEOUT_SECONDS):
        """Return the first status that satisfies `predicate`. Fail if the job finishes first."""

        def get_matching_status():
            status = self.get_status(name)
            if status and predicate(status):
                return status
            assert "completionTime" not in status, json.dumps(status, indent=1)
            return None

        return wait_until(
            get_matching_status, lambda: self.get_status(name), timeout, poll_interval=0.3
        )

    def wait_until_finished(self, name, timeout=DEFAULT_TIMEOUT_SECONDS):
        return self.wait_for_status(name, lambda status: "completionTime" in status, timeout)

    def wait_until_succeeded(self, name, timeout=DEFAULT_TIMEOUT_SECONDS):
        status = self.wait_until_finished(name, timeout)
        assert status["phase"] == "Succeeded", json.dumps(status, indent=1)
        return status

    def list_pods(self, name, stage=None):
        selector = f"{JOB_LABEL}={to_dns_label(name)}"
        return self.list_objects("pods", f"{selector},{STAGE_LABEL}={stage}" if stage else selector)

    def get_pod_nodes(self, prefix):
        """Map Pod names that start with `prefix` to nodes, using Events, which outlive the Pods."""
        events = [event for event in self.list_objects("events") if event["reason"] == "Scheduled"]
        nodes = {event["involvedObject"]["name"]: event["message"].split()[-1] for event in events}
        return {pod: node for pod, node in nodes.items() if pod.startswith(prefix)}

    def get_used_nodes(self, prefix):
        return set(self.get_pod_nodes(prefix).values())

    def get_settings(self):
        config_map = self.get_object(
            "configmap", settings.SETTINGS_CONFIG_MAP, settings.PUBLIC_NAMESPACE
        )
        return settings.ClusterSettings.model_validate_json(
            config_map["data"][settings.SETTINGS_KEY]
        )

    def run_shell(self, script, claim=DEFAULT_CLAIM, stdin=None):
        """Run `script` in a Pod that mounts `claim`, independently of streamjob. Return stdout."""
        pod = f"shell-{claim}"
        if not self.kubectl("get", "pod", pod, "--ignore-not-found"):
            container = {
                "name": WORKER_CONTAINER,
                "command": ["sleep", "3600"],
                "workingDir": get_mount_path(claim),
            }
            overrides = {"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}
            mount = Mount(self.get_object("pvc", claim), writable=True)
            template = pod_template.build_pod_template(
                self.get_settings(), [mount], overrides, PodSettings()
            )
            template["metadata"]["name"] = pod
            self.apply({"apiVersion": "v1", "kind": "Pod", **template})
            self.kubectl(
                "wait",
                "--for=condition=Ready",
                f"pod/{pod}",
                f"--timeout={DEFAULT_TIMEOUT_SECONDS}s",
            )
        command = ["kubectl", "exec", "-i", pod, "--", "bash", "-ec", script]
        return self.run(*command, stdin=stdin or b"").stdout


@dataclass(frozen=True)
class Bucket:
    name: str
    client: object  # boto3
    endpoint: str
    endpoint_in_cluster: str

    @property
    def spec(self):
        """The spec fields that give a job access to the bucket."""
        storage = {"endpoint": self.endpoint_in_cluster}
        return {"storage": storage, "envFrom": [{"secretRef": {"name": "s3"}}]}

    def get_url(self, key):
        return f"s3://{self.name}/{key}"

    def put_object(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def list_keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def read_object(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def read_files(self, directory):
        """Return the contents of the files in `directory` by name, excluding `.streamjob/`."""
        prefix = directory.rstrip("/") + "/"
        keys = [key for key in self.list_keys(prefix) if "/.streamjob/" not in key]
        return {key.removeprefix(prefix): self.read_object(key) for key in keys}

    def delete_objects(self):
        keys = [{"Key": key} for key in self.list_keys()]
        for start in range(0, len(keys), 1000):
            self.client.delete_objects(
                Bucket=self.name, Delete={"Objects": keys[start : start + 1000]}
            )


def create_namespace_bucket(ns):
    """Create a bucket on the test S3 server, and store its keys in the Secret `s3` of `ns`."""
    keys = {name: ns.env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    endpoint = os.environ["STREAMJOB_TEST_S3_ENDPOINT"]
    credentials = {name.lower(): value for name, value in keys.items()}
    s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **credentials)
    s3.create_bucket(Bucket=ns.name)
    ns.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys})
    return Bucket(ns.name, s3, endpoint, os.environ["STREAMJOB_TEST_S3_ENDPOINT_IN_CLUSTER"])
