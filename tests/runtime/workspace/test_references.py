"""ReferenceIndex finds the files that commands and scripts refer to."""

import pytest

from streamjob_runtime.workspace.references import ReferenceIndex


@pytest.mark.parametrize(
    ("command", "script", "is_referenced"),
    [
        ("python3 map.py", "from reducer import parse", True),
        ("python3 map.py", "import os, lib.reducer as other", True),
        ("python3 map.py", "from lib import reducer", True),
        ("python3 map.py", "import helper", True),
        ("python3 -m map", "import reducer", True),
        ("python3 map.py", "exec(open('lib/reducer.py').read())", True),
        ("python3 map.py", "os.listdir('lib')", True),
        ("python3 map.py", '"""Input for\nreducer.py"""\nlib = 1  # see reducer.py', False),
        ("python3 map.py", "import sys\nprint(2 * 3)", False),
        ("cat lib/*", "", True),
        ("cat */*.py", "", True),
        ("cat lib/$NAME", "", True),
        ("cat lib/other.txt | awk '{ print $1 * 2 }'", "", False),
    ],
)
def test_references_are_followed_through_scripts(command, script, is_referenced):
    files = {"map.py": script, "helper.py": "import reducer", "lib/reducer.py": ""}
    references = ReferenceIndex(files, files.get).find_references([command])
    assert ("lib/reducer.py" in references.file_names) == is_referenced


@pytest.mark.parametrize(
    ("command", "expected_names"),
    [
        ("sort|./r.py --table=lib/r.py", {"r.py", "lib/r.py"}),
        ("python3 -m lib.r", {"lib/r.py"}),
        ("sh 'my script'", {"my script"}),
        ("pack.tgz/bin/run", {"pack.tgz"}),
        ("ls lib other.py", set()),
    ],
)
def test_commands_name_files_by_exact_path(command, expected_names):
    files = dict.fromkeys(["r.py", "lib/r.py", "my script", "pack.tgz"], "")
    assert ReferenceIndex(files, files.get).find_named_files([command]) == expected_names
