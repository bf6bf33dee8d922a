"""A command that starts without a shell behaves as it does in bash."""

import os
import subprocess

import pytest

from streamjob_runtime.programs.launcher import split_literal_command, start_command


@pytest.fixture
def environ(tmp_path):
    return {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PWD": str(tmp_path), "HOME": "/home/a"}


def write_script(path, text, mode=0o755):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def run_command(command, directory, environ):
    with start_command(command, subprocess.DEVNULL, directory, environ) as process:
        stdout, stderr = process.communicate()
    return process.returncode, sorted(stdout.splitlines()), stderr


def assert_equal_to_bash(command, directory, environ):
    with start_command(": ;", subprocess.DEVNULL, directory, environ) as process:
        bash_argv = process.args[:-1]
    expected = run_command([*bash_argv, command], directory, environ)
    assert run_command(command, directory, environ) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat", ["cat"]),
        (" tr  a-z\tA-Z\n", ["tr", "a-z", "A-Z"]),
        ("./m.py --a=1,2 ''", ["./m.py", "--a=1,2", ""]),
        ("""awk -F'\\t' '{ print $1 }' "a b"c""", ["awk", "-F\\t", "{ print $1 }", "a bc"]),
        ("cat | cat", []),
        ("A=1 cat", []),
        ("cat\ncat", []),
        ("", []),
    ],
)
def test_literal_command_is_split(command, expected):
    assert split_literal_command(command) == expected


def test_builtins_and_keywords_need_a_shell():
    names = subprocess.check_output(["bash", "-c", "compgen -b -k"], text=True).split()
    assert "echo" in names
    assert [name for name in names if split_literal_command(name)] == []


@pytest.mark.parametrize(
    "command",
    [
        "env",
        "env\n",
        "missing-program a",
        "./missing.py",
        "no-shebang",
        "no-interpreter",
        "not-executable",
        "./not-executable",
        "./library",
        "killed",
        "killed\n",
        "ls --no-such-option",
        "echo -e 'a\\tb'",
        "show a=b '' 'x\ny' \"it's\" %1 a:b @c",
        'show ~ a=~ * {a,b} $HOME "$HOME" `pwd` a\\ b "a\\"b" # comment',
        "show 'unterminated",
    ],
)
def test_command_equals_bash(tmp_path, environ, command):
    write_script(tmp_path / "show", '#!/bin/sh\nprintf \'[%s]\' "$0" "$@"')
    write_script(tmp_path / "no-shebang", "echo {1..3}")
    write_script(tmp_path / "no-interpreter", "#!/missing/python\n")
    write_script(tmp_path / "not-executable", "#!/bin/sh\n", 0o644)
    write_script(tmp_path / "killed", "#!/bin/sh\nkill -9 $$")
    (tmp_path / "library").mkdir()
    assert_equal_to_bash(command, tmp_path, environ)


@pytest.mark.parametrize(
    "variables",
    [
        {"BASH_ENV": "./bin/startup"},
        {"BASH_FUNC_cat%%": "() { echo replaced; }"},
        {"PATH": f"bin:{os.environ['PATH']}"},
    ],
)
def test_shell_configuration_applies(tmp_path, environ, variables):
    write_script(tmp_path / "bin/startup", "echo replaced")
    write_script(tmp_path / "bin/cat", "#!/bin/sh\necho replaced")
    assert run_command("cat", tmp_path, environ | variables) == (0, [b"replaced"], b"")


def test_deleted_program_is_looked_up_again(tmp_path, environ):
    write_script(tmp_path / "cat", "#!/bin/sh\necho replaced")
    assert run_command("cat", tmp_path, environ)[1] == [b"replaced"]
    (tmp_path / "cat").unlink()
    assert run_command("cat", tmp_path, environ) == (0, [], b"")
