"""Validates the structure of a `podTemplate` before it is merged.

The API server validates the merged Pod. This module covers the fields that streamjob reads or
sets itself, and those that users commonly write. Other fields of a Pod's spec may hold any JSON.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from streamjob_api.v1alpha1.field_types import validate_quantity

_MAX_DEPTH = 32
_RESERVED_LABEL_PREFIXES = ("streamjob.dev/", "app.kubernetes.io/managed-by")
_TYPE_NAMES = {
    dict: "a mapping",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    type(None): "null",
}


class Violation(NamedTuple):
    path: str  # relative to the template, such as `.spec.containers[0].name`
    message: str


@dataclass(frozen=True)
class _Schema:
    expected_type: type | None = None  # None accepts any JSON value
    fields: Mapping[str, _Schema] = field(default_factory=dict)
    items: _Schema | None = None  # of a list, or of the values that `fields` does not name
    required_fields: tuple[str, ...] = ()
    is_nullable: bool = True  # null deletes the field from the merged template
    is_quantity: bool = False


def _build_mapping(*required_fields: str, **fields: _Schema) -> _Schema:
    return _Schema(dict, fields, required_fields=required_fields)


def _build_list(items: _Schema) -> _Schema:
    return _Schema(list, items=_forbid_null(items))


def _forbid_null(schema: _Schema) -> _Schema:
    return replace(schema, is_nullable=False)


_ANY, _STRING, _INTEGER, _BOOLEAN = _Schema(), _Schema(str), _Schema(int), _Schema(bool)
_MAPPING, _QUANTITY = _Schema(dict), _Schema(is_quantity=True)
_STRING_MAP, _QUANTITY_MAP = _Schema(dict, items=_STRING), _Schema(dict, items=_QUANTITY)
_RESOURCES = _build_mapping(requests=_QUANTITY_MAP, limits=_QUANTITY_MAP)
_VARIABLE = _build_mapping("name", name=_STRING, value=_STRING, valueFrom=_MAPPING)
_VOLUME = _build_mapping("name", name=_STRING, emptyDir=_build_mapping(sizeLimit=_QUANTITY))
_VOLUME_MOUNT = _build_mapping("name", "mountPath", name=_STRING, mountPath=_STRING)
_CONTAINER = _build_mapping(
    "name",
    name=_STRING,
    image=_forbid_null(_STRING),
    command=_forbid_null(_build_list(_STRING)),
    args=_forbid_null(_build_list(_STRING)),
    env=_forbid_null(_build_list(_VARIABLE)),
    volumeMounts=_forbid_null(_build_list(_VOLUME_MOUNT)),
    envFrom=_build_list(_MAPPING),
    ports=_build_list(_MAPPING),
    resources=_RESOURCES,
    securityContext=_MAPPING,
)
_POD_AFFINITY = _build_mapping(
    requiredDuringSchedulingIgnoredDuringExecution=_build_list(_MAPPING),
    preferredDuringSchedulingIgnoredDuringExecution=_build_list(_MAPPING),
)
_NODE_AFFINITY = _build_mapping(
    requiredDuringSchedulingIgnoredDuringExecution=_build_mapping(
        nodeSelectorTerms=_build_list(_MAPPING)
    ),
    preferredDuringSchedulingIgnoredDuringExecution=_build_list(_MAPPING),
)
_POD_SPEC = _build_mapping(
    containers=_forbid_null(_build_list(_CONTAINER)),
    initContainers=_forbid_null(_build_list(_CONTAINER)),
    volumes=_forbid_null(_build_list(_VOLUME)),
    restartPolicy=_forbid_null(_STRING),
    affinity=_build_mapping(
        nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY
    ),
    activeDeadlineSeconds=_INTEGER,
    automountServiceAccountToken=_BOOLEAN,
    dnsConfig=_MAPPING,
    hostAliases=_build_list(_MAPPING),
    imagePullSecrets=_build_list(_build_mapping("name", name=_STRING)),
    nodeName=_STRING,
    nodeSelector=_STRING_MAP,
    overhead=_QUANTITY_MAP,
    priorityClassName=_STRING,
    resources=_RESOURCES,
    runtimeClassName=_STRING,
    securityContext=_MAPPING,
    serviceAccountName=_STRING,
    terminationGracePeriodSeconds=_INTEGER,
    tolerations=_build_list(_MAPPING),
    topologySpreadConstraints=_build_list(_MAPPING),
)
_METADATA = _build_mapping(labels=_forbid_null(_STRING_MAP), annotations=_forbid_null(_STRING_MAP))
_TEMPLATE = _build_mapping(metadata=_forbid_null(_METADATA), spec=_forbid_null(_POD_SPEC))


def find_violation(template: Mapping[str, Any]) -> Violation | None:
    """Return the first structural error in `template`, or None if it can be merged."""
    for name in template:
        if name not in _TEMPLATE.fields:  # the API server would drop the field without an error
            return Violation(f".{name}", "no such field (a Pod template has metadata and spec)")
    if violation := next(_find_violations(template, _TEMPLATE, "", 0), None):
        return violation
    for label in template.get("metadata", {}).get("labels", {}):
        if label.startswith(_RESERVED_LABEL_PREFIXES):
            return Violation(f".metadata.labels.{label}", "this label is reserved for streamjob")
    return None


def _find_violations(value: Any, schema: _Schema, path: str, depth: int) -> Iterator[Violation]:
    if depth > _MAX_DEPTH:
        yield Violation(path, f"is nested more than {_MAX_DEPTH} levels deep")
    elif message := _describe_type_error(value, schema):
        yield Violation(path, message)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find_violations(item, schema.items or _ANY, f"{path}[{index}]", depth + 1)
    elif isinstance(value, dict):
        for name in schema.required_fields:
            if value.get(name) in (None, ""):
                yield Violation(f"{path}.{name}", "this field is required")
        for name, item in value.items():
            if not isinstance(name, str):
                yield Violation(path, f"the key {name} should be a string: put it in quotes")
            item_schema = schema.fields.get(name, schema.items or _ANY)
            yield from _find_violations(item, item_schema, f"{path}.{name}", depth + 1)


def _describe_type_error(value: object, schema: _Schema) -> str | None:
    if value is None and schema.is_nullable:
        return None
    if type(value) not in _TYPE_NAMES or (isinstance(value, float) and not math.isfinite(value)):
        return "should be a JSON value"
    if schema.is_quantity:
        try:
            validate_quantity(value)
        except ValueError as error:
            return str(error)
    if schema.expected_type is None or type(value) is schema.expected_type:
        return None
    return f"should be {_TYPE_NAMES[schema.expected_type]}, not {_TYPE_NAMES[type(value)]}"
