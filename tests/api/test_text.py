import pytest

from streamjob_api.text import escape_lines, is_safe_relative_path


@pytest.mark.parametrize("name", ["a", "a/b", ".hidden", "a..b", "..."])
def test_normalized_relative_path_is_safe(name):
    assert is_safe_relative_path(name)


@pytest.mark.parametrize("name", ["", ".", "..", "/a", "a/", "a//b", "./a", "a/../b", "a\0"])
def test_traversing_or_unnormalized_path_is_unsafe(name):
    assert not is_safe_relative_path(name)


def test_escape_lines_keeps_only_line_feeds_and_tabs():
    assert escape_lines("a\tb\r\n\x1b[0m\n") == "a\tb\\r\n\\x1b[0m\n"
