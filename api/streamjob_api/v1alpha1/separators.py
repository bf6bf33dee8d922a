"""Detects separators that contain an uninterpreted backslash escape."""

import json
import re
from collections.abc import Iterator

from pydantic import BaseModel

_SEPARATOR_FIELD = re.compile(r".*(separator|delimiter)|suffix|after_input_key|begin|end")
_ESCAPE = re.compile(r"\\(x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|[0-7]{1,3}|[^\\])")
_CONTROL_CHARACTERS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))


def has_escape(separator: str) -> bool:
    return bool(_ESCAPE.search(separator))


def find_escaped_separators(model: BaseModel, path: str = "") -> Iterator[str]:
    """Yield an error message for each such separator in `model`, at any depth."""
    for name, field in type(model).model_fields.items():
        value, field_path = getattr(model, name), f"{path}{field.alias}"
        if isinstance(value, BaseModel):
            yield from find_escaped_separators(value, f"{field_path}.")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, BaseModel):
                    yield from find_escaped_separators(item, f"{field_path}[{index}].")
        elif isinstance(value, str) and _SEPARATOR_FIELD.fullmatch(name) and has_escape(value):
            yield (
                f"{field_path} is the {len(value)} characters {value}, with a literal backslash: "
                f"{_suggest_spelling(value)}; if the data has the backslash, set "
                "literalSeparators: true"
            )


def _suggest_spelling(separator: str) -> str:
    escapes = _ESCAPE.findall(separator)
    if any(
        escape.isalpha() and len(escape) == 1 and escape not in _CONTROL_CHARACTERS
        for escape in escapes
    ):
        return "a separator is plain text, not a regular expression"
    decoded = _ESCAPE.sub(lambda match: _decode_escape(match[1]), separator)
    return f"write {json.dumps(decoded)}, in double quotes"


def _decode_escape(escape: str) -> str:
    if escape[0] in "01234567":
        return chr(int(escape, 8))
    if len(escape) > 1:
        return chr(int(escape[1:], 16))
    return _CONTROL_CHARACTERS.get(escape, escape)
