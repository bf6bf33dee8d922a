"""Loads a job's properties from XML files and flags, in Hadoop's order of precedence."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
lazy from xml.etree import ElementTree

from streamjob.hadoop.arguments import Arguments
from streamjob.hadoop.errors import build_argument_error, build_unsupported_error
from streamjob.hadoop.properties import Properties
from streamjob.hadoop.property_names import DEPRECATED_NAMES, STREAM_PROPERTIES, UNSUPPORTED_HINTS

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def load_properties(arguments: Arguments, environ: Mapping[str, str]) -> Properties:
    sources = [  # in ascending order of precedence
        _read_conf_files(arguments.get_all("conf") + arguments.get_all("additionalconfspec")),
        _parse_assignments(f"fs.defaultFS={uri}" for uri in arguments.get_all("fs")[:1]),
        _parse_assignments(value for value in arguments.get_all("D") if "=" in value),
        _parse_assignments(arguments.get_all("jobconf")),
        dict(_iter_flag_properties(arguments)),
    ]
    merged_values: dict[str, str] = {}
    for source in sources:
        merged_values |= _replace_deprecated_names(source)
    explicit_values = {name: value for name, value in merged_values.items() if value}
    for name, value in explicit_values.items():
        _validate_property(name, value)
    return Properties(explicit_values, environ)


def _parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        name, equals_sign, value = assignment.partition("=")
        if not equals_sign or not name.strip():
            raise build_argument_error(f"{assignment!r} sets no property", "write NAME=VALUE")
        values[name.strip()] = value
    return values


def _iter_flag_properties(arguments: Arguments) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each property that a dedicated flag sets."""
    if uri := arguments.get_first("dfs"):
        yield "fs.defaultFS", uri
    if framing := arguments.get_first("io"):
        yield from ((name, framing) for name in STREAM_PROPERTIES)
    if reducer_count := arguments.get_first("numReduceTasks"):
        if not re.fullmatch(r"\+?[0-9]+", reducer_count):
            message = f"-numReduceTasks must be 0 or more, not {reducer_count!r}"
            raise build_argument_error(message, "")
        yield "mapreduce.job.reduces", reducer_count
    if arguments.get_first("reducer") == "NONE":
        yield "mapreduce.job.reduces", "0"
    if reader_spec := arguments.get_first("inputreader"):
        class_name, *options = reader_spec.split(",")
        yield "stream.recordreader.class", class_name
        for name, _, value in (option.partition("=") for option in options):
            yield f"stream.recordreader.{name}", value


def _replace_deprecated_names(values: dict[str, str]) -> dict[str, str]:
    """Return `values` under their current names, which take precedence over deprecated ones."""
    renamed_values = {DEPRECATED_NAMES.get(name, name): value for name, value in values.items()}
    return renamed_values | {name: values[name] for name in renamed_values if name in values}


def _read_conf_files(paths: list[str]) -> dict[str, str]:
    """Merge the files in `paths`. A later file overrides any property that is not final."""
    values: dict[str, str] = {}
    final_names: set[str] = set()
    for element in (element for path in paths for element in _read_property_elements(path)):
        fields = element.attrib | {child.tag: child.text or "" for child in element}
        name = fields.get("name", "").strip()
        if name and name not in final_names:
            values[name] = fields.get("value", "")
        if fields.get("final", "").strip() == "true":
            final_names.add(name)
    return values


def _read_property_elements(path: str) -> Iterator[ElementTree.Element]:
    try:
        # Without O_NONBLOCK, opening a FIFO that has no writer would block. It reads as empty.
        descriptor = os.open(path.removeprefix("file://"), os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        with os.fdopen(descriptor, "rb") as file:
            root = ElementTree.parse(file).getroot()
    except (OSError, ElementTree.ParseError, ValueError, LookupError) as error:
        raise build_argument_error(f"cannot read the properties in {path}: {error}", "") from error
    if root.find(".//{*}include") is not None:
        message = f"{path} includes another file"
        raise build_unsupported_error(message, "pass each file with a separate -conf")
    return root.iter("property")


def _validate_property(name: str, value: str) -> None:
    if name in UNSUPPORTED_HINTS:
        message = f"{name} specifies a Java class, which streamjob cannot run"
        raise build_unsupported_error(message, UNSUPPORTED_HINTS[name])
    if match := _CONTROL_CHARACTER.search(value):
        raise build_argument_error(
            f"{name} contains the control character {match[0]!r}, "
            "which is invalid in a Hadoop property",
            'use a job file (--dry-run prints one), and write for example separator: "\\x01"',
        )
