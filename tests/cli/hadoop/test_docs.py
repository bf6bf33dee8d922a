"""The tables in docs/hadoop.md and the examples in docs/keys.md match the code."""

import re
from pathlib import Path

import pytest
import yaml

from streamjob.hadoop import commands, formats, keys, property_names
from streamjob.hadoop.arguments import FLAGS
from streamjob.hadoop.translate import translate_arguments
from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.parsing import parse_spec

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"
JOB_ARGS = ["-input", "in", "-output", "out", "-mapper", "cat", "-reducer", "cat"]
XML_READER_ARGS = ["-inputreader", "StreamXmlRecordReader,begin=<a>,end=</a>"]


def read_table_rows(heading):
    section = (
        (DOCS_DIRECTORY / "hadoop.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    )
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| ")]


def find_code_spans(cell):
    return re.findall("`(.+?)`", cell)


def read_property_names(status):
    return {
        name
        for row in read_table_rows("Properties")
        if row[2].strip() == status
        for name in find_code_spans(row[0])
    }


def test_every_flag_is_documented_with_status():
    documented = {
        name: row[1].strip() for row in read_table_rows("Flags") for name in find_code_spans(row[0])
    }
    actual = {
        f"-{name}": "without effect" if flag.is_ignored else "supported"
        for name, flag in FLAGS.items()
    }
    assert documented == actual | {"dumptb": "rejected", "loadtb": "rejected"}


def test_supported_properties_match_defaults_table():
    assert read_property_names("supported") == set(property_names.DEFAULTS)


def test_deprecated_names_are_documented_with_current_names():
    documented = {
        deprecated_name: find_code_spans(row[0])
        for row in read_table_rows("Properties")
        for deprecated_name in find_code_spans(row[1])
    }
    assert documented.keys() == property_names.DEPRECATED_NAMES.keys()
    assert all(
        current_name in documented[deprecated_name]
        for deprecated_name, current_name in property_names.DEPRECATED_NAMES.items()
    )


@pytest.mark.parametrize("name", sorted(read_property_names("without effect")))
def test_ignored_property_changes_only_env_and_produces_note(name):
    translation = translate_arguments(
        [*JOB_ARGS, "-D", f"{name}=org.apache.hadoop.io.Text$Comparator"]
    )
    assert translation.spec.model_copy(update={"env": []}) == translate_arguments(JOB_ARGS).spec
    assert name in translation.notes[0]


@pytest.mark.parametrize(
    "name", sorted(read_property_names("rejected") | set(property_names.UNSUPPORTED_HINTS))
)
def test_unsupported_property_is_documented_and_rejected(name):
    assert name in read_property_names("rejected")
    with pytest.raises(JobError, match=name.rpartition(".")[2]):
        translate_arguments([*JOB_ARGS, *XML_READER_ARGS, "-D", f"{name}=true"])


def test_every_class_is_documented():
    tables = {
        **{role.title(): table for role, table in commands._BUILTINS.items()},
        "Partitioner": keys._PARTITIONERS,
        "Comparator": keys._COMPARATORS,
        "Input format": formats._INPUT_FORMATS,
        "Input reader": formats._RECORD_READERS,
        "Output format": formats._OUTPUT_FORMATS,
        "Codec": formats._CODECS,
    }
    documented = {
        row[0].strip(): find_code_spans(row[1]) for row in read_table_rows("Java classes")
    }
    for role, table in tables.items():
        assert {f"org.apache.hadoop.{name}" for name in documented[role]} == {
            name for name in table if "." in name
        }


@pytest.mark.parametrize(
    "text", re.findall("```yaml\n(.*?)```", (DOCS_DIRECTORY / "keys.md").read_text(), re.S)
)
def test_key_examples_are_valid_specs(text):
    fields = yaml.safe_load(text)
    spec = parse_spec({"inputs": [{"path": "in"}], "output": {"path": "out"}} | fields)
    assert fields.keys() <= spec.to_wire().keys()
