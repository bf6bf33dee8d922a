"""Specs that would produce an incorrect result are rejected at parse time."""

import re
from itertools import product

import pytest

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.parsing import parse_spec

BUILTINS = ["sum", "count", "min", "max", "uniq", "aggregate"]
VALID_PAIRS = {
    ("count", "sum"),
    ("uniq", "min"),
    ("uniq", "max"),
    *((name, name) for name in BUILTINS),
}


def build_spec(**fields):
    return parse_spec({"inputs": [{"path": "in"}], "output": {"path": "out"}} | fields)


@pytest.mark.parametrize(
    ("fields", "field_path", "expected_spelling"),
    [
        ({"key": {"separator": r"\t"}}, "key.separator", r'"\t"'),
        ({"key": {"fieldSeparator": r"\001"}}, "key.fieldSeparator", r'"\u0001"'),
        ({"output": {"path": "out", "separator": r"\x1f"}}, "output.separator", r'"\u001f"'),
        ({"inputs": [{"path": "in", "delimiter": r"\r\n"}]}, "inputs[0].delimiter", r'"\r\n"'),
        ({"streams": {"reduceInput": {"separator": r"\|"}}}, "reduceInput.separator", '"|"'),
        ({"steps": [{"name": "a", "key": {"separator": r"\s+"}}]}, "steps[0].key", "regular exp"),
        (
            {"mapper": {"builtin": "fields", "select": {"separator": r"\t"}}},
            "mapper.select.separator",
            r'"\t"',
        ),
    ],
)
def test_escaped_separator_is_rejected(fields, field_path, expected_spelling):
    with pytest.raises(JobError, match=f"{re.escape(field_path)}.*{re.escape(expected_spelling)}"):
        build_spec(**fields)
    assert build_spec(**fields, literalSeparators=True).literal_separators


def test_lone_backslash_and_regular_expression_are_accepted():
    mapper = {"builtin": "fields", "select": {"pattern": r"\t"}}
    assert build_spec(key={"separator": "\\"}, mapper=mapper).key.separator == "\\"


@pytest.mark.parametrize(("combiner", "reducer"), list(product(BUILTINS, [*BUILTINS, None])))
def test_builtin_pair_must_not_depend_on_splits(combiner, reducer):
    fields = {"combiner": {"builtin": combiner}, "reducer": reducer and {"builtin": reducer}}
    if (combiner, reducer) in VALID_PAIRS:
        assert build_spec(**fields).combiner.builtin == combiner
    else:
        with pytest.raises(JobError, match=f"combiner {combiner} .* depends on the splits"):
            build_spec(**fields)


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"combiner": "uniq", "reducer": {"builtin": "count"}}, "lines of the combiner"),
        ({"joinFiles": True, "inputs": [{"path": "in", "format": "wholeFile"}]}, "joinFiles"),
        ({"joinFiles": True, "inputs": [{"path": "in", "linesPerTask": 1}]}, "joinFiles"),
        ({"mapper": ["tr", "\0", "x"]}, "NUL"),
        ({"env": [{"name": "A", "value": "\0"}]}, "NUL"),
        ({"sortBy": [{"field": 1, "byte": 10**30}]}, "byte"),
    ],
)
def test_invalid_step_is_rejected(fields, expected_message):
    with pytest.raises(JobError, match=expected_message):
        build_spec(**fields)


def test_step_variable_overrides_job_variable():
    literal, reference = {"value": "literal"}, {"valueFrom": {"secretKeyRef": {"name": "s"}}}
    spec = build_spec(
        env=[{"name": "A"} | literal, {"name": "B"} | reference],
        steps=[{"name": "one", "env": [{"name": "A"} | reference, {"name": "B"} | literal]}],
    )
    [step] = spec.resolve_steps()
    assert step.get_literal_env() == {"B": "literal"}
    assert [variable.name for variable in step.env if variable.value_from] == ["A"]


@pytest.mark.parametrize("fields", [{}, {"mapper": {"builtin": "words"}}])
def test_repeated_header_requires_a_script_mapper(fields):
    with pytest.raises(JobError, match="use header: skip"):
        build_spec(inputs=[{"path": "in", "header": "repeat"}], **fields)
