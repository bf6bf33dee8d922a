"""Recognizes the names of properties and environment variables that hold credentials."""

import re

# The defaults of hadoop.security.sensitive-config-keys, in CommonConfigurationKeysPublic and in
# core-default.xml, without those that _CREDENTIAL_NAME covers.
_HADOOP_NAME = (
    r"username$|fs.s3a.*encryption.algorithm|fs.(azure|adl).oauth2|oauth.*token"
    r"|fs.gs.(encryption|proxy|auth)"
)
_CREDENTIAL_NAME = (
    r"secret|passw(or)?d|passphrase|credential|_pwd$|(^|_)pass$|authorization$"
    r"|(api|access|private|account|session|encryption|signing|license|auth)_?(key|token)(?!i[sz])"
)
_KEY_NAME = r"(keys?|tokens?)\d*(_|$)"
_AMBIGUOUS_NAME = rf"{_KEY_NAME}|token|passw"
# Next to one of these words, `key` and `token` describe records, as in `key.field.separator`.
_RECORD_WORD = (
    r"(^|_)(fields?|separator|delimiter|class|columns?|index|sort|join|group|partition|partitioner"
    r"|comparator|ignore|length|size|count|num|min|max)(_|$)"
)


def is_sensitive_name(name: str, *, include_ambiguous: bool = False) -> bool:
    """Return whether the property or variable `name` indicates a credential.

    `include_ambiguous` also matches names such as INDEX_TOKEN and SORT_KEY, which may describe
    records instead. Set it where a false positive is harmless.
    """
    snake_case_name = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if re.search(_HADOOP_NAME, name) or re.search(_CREDENTIAL_NAME, snake_case_name):
        return True
    if include_ambiguous:
        return bool(re.search(_AMBIGUOUS_NAME, snake_case_name))
    is_key_name = bool(re.search(_KEY_NAME, snake_case_name))
    return is_key_name and not re.search(_RECORD_WORD, snake_case_name)
