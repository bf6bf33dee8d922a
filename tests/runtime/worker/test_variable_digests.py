"""Which variables of a Pod resume compares by value."""

import pytest

from streamjob_runtime.worker.variable_digests import VariableDigester
from tests.support.workers import build_test_config

SPEC = {"inputs": [{"path": "in"}], "output": {"path": "out"}}


def compute_digests(name, value):
    reference = {"secretKeyRef": {"name": "settings", "key": name}}
    inherited = build_test_config(SPEC | {"envFrom": [{"secretRef": {"name": "settings"}}]})
    declared = build_test_config(SPEC | {"env": [{"name": name, "valueFrom": reference}]})
    return (
        VariableDigester(inherited, {name: value}).digest_inherited(
            inherited.spec.resolve_steps()[0], {name}
        ),
        VariableDigester(declared, {name: value}).digest_declared(declared.spec.resolve_steps()[0]),
    )


@pytest.mark.parametrize(("name", "is_compared"), [("THRESHOLD", True), ("DB_PASSWORD", False)])
def test_only_a_credential_may_change_before_a_resume(name, is_compared):
    digest_pairs = zip(compute_digests(name, "5"), compute_digests(name, "6"), strict=True)
    assert [old != new for old, new in digest_pairs] == [is_compared, is_compared]
