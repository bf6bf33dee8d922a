"""Run the commands of docs/tutorial.md, and compare their output with the page."""

import re
import subprocess
from pathlib import Path

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
LOCAL_SECTIONS, CLUSTER_SECTION = TUTORIAL.read_text().split("## 5. Run on a cluster")


def iter_commands(markdown):
    """Yield each command with its expected output, in which `...` matches any text."""
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", markdown, re.M | re.S):
        if language == "sh":
            yield body, "..."
        else:
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M)


def run_commands(markdown, directory, env):
    """Run the commands of `markdown` in `directory`, asserting their exit codes and output."""
    for command, expected_output in iter_commands(markdown):
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", command],
            cwd=directory,
            env=env | {"LC_COLLATE": "C"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", expected_output)))
        assert result.returncode == 0, f"{command}\n{result.stdout}"
        assert re.fullmatch(pattern, result.stdout, re.S), f"{command}\n{result.stdout}"
