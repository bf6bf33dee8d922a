"""The base model of all specs, messages and reports, and the conversion of size fields."""

import math
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

KubernetesObject = dict[str, Any]  # a Kubernetes object, or a part of one, as JSON

_MAX_BYTES = 2**63 - 1  # Kubernetes caps larger quantities at this value
_MULTIPLIERS = {suffix: Decimal(1000) ** power for power, suffix in enumerate("num kMGTPE", -3)}
_MULTIPLIERS |= {f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)}


class Model(BaseModel):
    """An immutable model that is serialized with camelCase keys and rejects unknown fields."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        defer_build=True,  # build each validator on first use, to reduce startup time
    )

    def to_wire(self) -> dict[str, Any]:
        """Return the JSON form without default values. It deserializes to an equal object."""
        return self.model_dump(mode="json", exclude_defaults=True)


def parse_size(size: float | str) -> int:
    """Convert a valid Kubernetes quantity such as `512Mi` to bytes, rounding up."""
    text = str(size)
    number = text.rstrip("numkKMGTPEi")
    multiplier = _MULTIPLIERS.get(text.removeprefix(number), 1)
    return min(math.ceil(Decimal(number) * multiplier), _MAX_BYTES)
