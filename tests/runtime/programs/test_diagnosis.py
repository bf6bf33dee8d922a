"""Diagnosis of error messages from interpreters and shells, including false positives."""

import pytest

from streamjob_runtime.programs.diagnosis.failure import diagnose_failure
from streamjob_runtime.programs.diagnosis.outcome import ScriptOutcome

TRACEBACK = 'Traceback (most recent call last):\n  File "m.py", line 1, in <module>\n    f()\n'


def diagnose_script(working_directory, command, exit_code, stderr, **fields):
    fields = {"role": "mapper", "working_directory": working_directory} | fields
    return diagnose_failure(
        ScriptOutcome(command=command, exit_code=exit_code, stderr=stderr, **fields)
    )


@pytest.mark.parametrize(
    ("command", "exit_code", "stderr", "reason", "message"),
    [
        (
            "python m.py",
            127,
            "sh: 1: python: not found",
            "MissingInterpreter",
            "interpreter python is",
        ),
        (
            "m",
            127,
            "env: can't execute 'perl': No such file or directory",
            "MissingInterpreter",
            "perl is",
        ),
        (
            "m",
            127,
            "/usr/bin/env: 'node': No such file or directory",
            "MissingInterpreter",
            "node is",
        ),
        (
            "perl m.pl",
            2,
            'Can\'t open perl script "m.pl": No such file or directory',
            "FileNotShipped",
            "(m.pl is not",
        ),
        (
            "awk -f m.awk",
            2,
            "awk: cannot open m.awk (No such file or directory)",
            "FileNotShipped",
            "(m.awk is not",
        ),
        (
            "awk -f m.awk",
            2,
            "awk: fatal: cannot open source file `m.awk' for reading: No such file or directory",
            "FileNotShipped",
            "(m.awk is not",
        ),
        (
            "ruby m.rb",
            1,
            "ruby: No such file or directory -- m.rb (LoadError)",
            "FileNotShipped",
            "(m.rb is not",
        ),
        ("sh m.sh", 2, "sh: 0: cannot open m.sh: No such file", "FileNotShipped", "(m.sh is not"),
        (
            "m",
            1,
            TRACEBACK + "FileNotFoundError: [Errno 2] No such file or directory: 'stop words'",
            "FileNotShipped",
            "(stop words is not",
        ),
        (
            "m",
            2,
            "Can't locate Text/CSV.pm in @INC (...) at m line 1.\nBEGIN failed",
            "MissingModule",
            "Text/CSV.pm",
        ),
        ("m", 1, TRACEBACK + "NameError: name 'xrange' is not defined", "Python2Syntax", "xrange"),
        ("m", 255, "syntax error at m line 3\nExecution of m aborted", "ScriptSyntax", "line 3"),
        ("m", 126, "m: Exec format error", "NotExecutable", "another platform"),
        ("m", 134, "terminate called\n  what():  std::bad_alloc", "OutOfMemory", "SIGABRT"),
        ("m", 1, TRACEBACK + "KeyError: 'k'\ncleaning up", "ScriptFailed", "code 1: KeyError: 'k'"),
        (
            "m",
            1,
            "No module named 'fast', using slow\n" + TRACEBACK + "KeyError: 1",
            "ScriptFailed",
            "KeyError",
        ),
        (
            "m",
            1,
            "row 3: syntax error, skipped\n" + TRACEBACK + "KeyError: 1",
            "ScriptFailed",
            "KeyError",
        ),
        (
            "grep -P (",
            2,
            "grep: missing closing parenthesis",
            "ScriptFailed",
            "code 2: grep: missing",
        ),
        ("./aggrep.py", 1, "", "ScriptFailed", "the mapper exited with code 1"),
        ("m", 255, "", "ScriptFailed", "the mapper exited with code 255"),
        ("m", -40, "", "ScriptFailed", "killed by signal 40"),
    ],
)
def test_stderr_determines_reason(tmp_path, command, exit_code, stderr, reason, message):
    failure = diagnose_script(tmp_path, command, exit_code, stderr)
    assert (failure.reason, failure.exit_code, failure.stderr) == (reason, exit_code, stderr)
    assert message in failure.message


def test_oom_kill_overrides_stderr(tmp_path):
    failure = diagnose_script(tmp_path, "sort | uniq", 137, "Killed", oom_killed=True)
    assert failure.reason == "OutOfMemory"
    assert "code 137, which means SIGKILL (out of memory)" in failure.message


def test_exec_failure_overrides_missing_separator(tmp_path):
    fields = {"role": "reducer", "sample_without_separator": "a 1"}
    failure = diagnose_script(tmp_path, "r", 127, "bash: r: command not found", **fields)
    assert failure.reason == "CommandNotFound"
    assert "separator" not in failure.format_details()


@pytest.mark.parametrize(
    ("error", "expected_reason"),
    [
        ("ValueError: not enough values to unpack (expected 2, got 1)", "NoSeparator"),
        ("ValueError: could not convert string to float: ''", "NoSeparator"),
        ("IndexError: list index out of range", "NoSeparator"),
        ("ValueError: invalid literal for int() with base 10: 'abc'", "ScriptFailed"),
        ("NameError: name 'totl' is not defined", "ScriptFailed"),
        ("KeyError: 'HOME'", "ScriptFailed"),
    ],
)
def test_no_separator_is_suggested_only_for_a_missing_value(tmp_path, error, expected_reason):
    failure = diagnose_script(
        tmp_path, "r", 1, TRACEBACK + error, role="reducer", sample_without_separator="a"
    )
    assert failure.reason == expected_reason


def test_message_is_one_truncated_line(tmp_path):
    message = diagnose_script(tmp_path, "x" * 5000, 1, "first\n" + "long " * 1000).message
    assert "\n" not in message
    assert len(message) < 300
