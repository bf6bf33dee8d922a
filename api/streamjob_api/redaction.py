"""Finds and redacts the credentials that a URL can contain."""

import re

REDACTED = "<redacted>"

# A password may contain `/` and `@`, so it ends at the last `@`. `host:8020/a@b` has a port.
_USER_INFO = r"(?<=://)[^/:\s\[]*:(?!\d{1,5}(?:[/;,?]|$))\S+(?=@)"
_ORACLE_USER_INFO = r"(?<=jdbc:oracle:)(\w+:)[^/\s@]+/\S+(?=@)"
_QUERY_PARAMETER = (
    r"(?i)([?&;][\w.-]*(?:password|passwd|pwd|secret|token|credential|signature|key)=|[?&]sig=)"
    r"(?:\{[^}]*\}|[^&;\s]+)"
)


def redact_urls(text: str) -> str:
    """Replace `user:password` and credential parameters in each URL in `text`."""
    if "@" in text:
        text = re.sub(_USER_INFO, REDACTED, text)
        text = re.sub(_ORACLE_USER_INFO, rf"\1{REDACTED}", text)
    if "=" in text:
        text = re.sub(r"(?<=://)([^?;\s]*)([?;]\S*)", _redact_query, text)
    return text


def _redact_query(match: re.Match[str]) -> str:
    return match[1] + re.sub(_QUERY_PARAMETER, rf"\1{REDACTED}", match[2])
