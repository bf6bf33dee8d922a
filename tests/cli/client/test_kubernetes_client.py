import json

from streamjob.client.kubernetes_client import KubernetesClient
from tests.support.inputs import assert_job_error


def write_kubeconfig(path, current_context):
    contexts = {"one": {"namespace": "first"}, "two": {}}
    config = {
        "current-context": current_context,
        "contexts": [
            {"name": name, "context": {"cluster": name, **fields}}
            for name, fields in contexts.items()
        ],
        "clusters": [
            {"name": name, "cluster": {"server": f"http://127.0.0.1/{name}"}} for name in contexts
        ],
    }
    path.write_text(json.dumps(config))
    return str(path)


def test_cluster_and_namespace_follow_kubectl_precedence(working_directory, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", write_kubeconfig(working_directory / "default", "one"))
    flag_sets = [
        {},
        {"namespace": "explicit"},
        {"context": "two"},
        {"kubeconfig": write_kubeconfig(working_directory / "k", "two")},
    ]
    selections = [
        (api.host[-3:], api.namespace) for api in (KubernetesClient(**flags) for flags in flag_sets)
    ]
    assert selections == [
        ("one", "first"),
        ("one", "explicit"),
        ("two", "default"),
        ("two", "default"),
    ]
    assert (
        KubernetesClient("a", "two").format_command("wait", "j")
        == "streamjob wait j -n a --context two"
    )
    for flags in ({"context": "three"}, {"kubeconfig": "missing"}):
        with assert_job_error("NoCluster"):
            KubernetesClient(**flags)
