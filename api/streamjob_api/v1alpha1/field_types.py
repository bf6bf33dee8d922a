"""The constrained field types that several spec models share."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

# Kubernetes' grammar, without negative values. Three exponent digits keep the arithmetic bounded.
_QUANTITY_PATTERN = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$"
_MAX_QUANTITY_LENGTH = 64


def validate_quantity(value: object) -> object:
    """Return `value` if it is a non-negative Kubernetes quantity. Raise ValueError otherwise."""
    text = str(value) if isinstance(value, int | float | str) else type(value).__name__
    if len(text) > _MAX_QUANTITY_LENGTH or not re.fullmatch(_QUANTITY_PATTERN, text):
        raise ValueError(
            "should be a non-negative Kubernetes quantity such as 512Mi, 1.5G, 250m or 1e9, "
            f"not {text[:_MAX_QUANTITY_LENGTH]!r}"
        )
    return value


def _validate_size(value: object) -> object:
    """Convert a float to a string, since the CRD stores a size as an integer or a string."""
    return validate_quantity(str(value) if isinstance(value, float) else value)


Quantity = Annotated[int | float | str, BeforeValidator(validate_quantity)]
Size = Annotated[
    Annotated[int, Field(ge=1)]
    | Annotated[str, Field(pattern=_QUANTITY_PATTERN, max_length=_MAX_QUANTITY_LENGTH)],
    BeforeValidator(_validate_size),
]
Url = Annotated[str, Field(min_length=1, max_length=4096)]
Separator = Annotated[str, Field(min_length=1, max_length=256)]
StepName = Annotated[str, Field(pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$", max_length=20)]
