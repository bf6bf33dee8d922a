"""The key of a map output record, and the key parts that partition and sort it."""

from typing import Literal

from pydantic import Field

from streamjob_api.model import Model
from streamjob_api.v1alpha1.field_types import Separator

_MAX_POSITION = 1 << 40  # keeps offset arithmetic within 64 bits


class Key(Model):
    fields: int = Field(
        default=1,
        ge=1,
        le=_MAX_POSITION,
        description="The number of leading fields of a mapper output line that form the key.",
    )
    separator: Separator = Field(default="\t", description="The field separator of mapper output.")
    field_separator: Separator | None = Field(
        default=None,
        description="Separates fields within the key, for partitionBy and sortBy. "
        "Default: separator.",
    )
    hash: Literal["bytes", "utf16", "integer"] = Field(
        default="bytes",
        description="The hash function that partitions keys when partitionBy is not set.",
    )


class KeyPart(Model):
    field: int = Field(
        ge=1,
        le=_MAX_POSITION,
        description="The 1-based index of the part's first key field.",
    )
    byte: int = Field(
        default=1, ge=1, le=_MAX_POSITION, description="The 1-based start byte in that field."
    )
    to_field: int | None = Field(
        default=None,
        ge=0,
        le=_MAX_POSITION,
        description="The part's last field; 0 is the end of the key. Default: the same field.",
    )
    to_byte: int | None = Field(
        default=None,
        ge=1,
        le=_MAX_POSITION,
        description="The part's last byte in toField. Default: the end of that field.",
    )
    extra_bytes: int = Field(
        default=0,
        ge=0,
        le=_MAX_POSITION,
        description="The number of bytes added after toByte.",
    )


class SortPart(KeyPart):
    numeric: bool = Field(
        default=False,
        description="Compare by exact numeric value. A part that is not a number fails the job.",
    )
    reverse: bool = Field(default=False, description="Sort in descending order.")
    hadoop_compatible: bool = Field(
        default=False,
        description="With numeric: compare only a leading `-DIGITS.DIGITS`, as Hadoop's -n does.",
    )
