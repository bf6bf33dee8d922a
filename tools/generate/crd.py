"""Builds the CustomResourceDefinition of StreamingJob."""

from streamjob_api.v1alpha1.job import GROUP, KIND, PLURAL, VERSION, JobSpec
from streamjob_api.v1alpha1.status import JobStatus
from tools.generate.rules import build_rules
from tools.generate.schema import Schema, expand_schema, to_structural_schema


def build_crd() -> Schema:
    status = to_structural_schema(expand_schema(JobStatus), {})
    status["properties"]["conditions"] |= {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    schema = {
        "type": "object",
        "description": "A MapReduce job whose mapper and reducer read stdin and write stdout.",
        "required": ["spec"],
        "properties": {
            "spec": to_structural_schema(expand_schema(JobSpec), build_rules()),
            "status": status,
        },
    }
    columns = [
        {"name": field.title(), "type": "string", "jsonPath": f".status.{field}"}
        for field in ("phase", "maps", "reduces", "duration", "message")
    ]
    age_column = {
        "name": "Age",
        "type": "date",
        "jsonPath": ".metadata.creationTimestamp",
        "priority": 1,
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [*columns, age_column],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["sj"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }
