"""Every example produces its expected output in a local run."""

import subprocess
from collections import Counter

import pytest
import yaml

from tests.support import examples
from tests.support.cli_runner import ENVIRON, run_streamjob
from tests.support.examples import EXAMPLES_DIRECTORY, read_output_lines


def test_every_example_has_a_check():
    assert {path.parent.name for path in EXAMPLES_DIRECTORY.glob("*/job.yaml")} == set(
        examples.OUTPUT_CHECKS
    )


@pytest.mark.parametrize("name", examples.OUTPUT_CHECKS)
def test_example_output(name, tmp_path):
    directory = examples.copy_example(name, tmp_path)
    result = run_streamjob(directory, "run", "job.yaml")
    assert result.returncode == 0, result.stderr
    examples.check_example_output(directory)


def test_wordcount_runs_twice(tmp_path):
    job_file = EXAMPLES_DIRECTORY / "wordcount-job.yaml"
    inputs = yaml.safe_load(job_file.read_text())["spec"]["inputs"]
    word_counts = Counter(word for item in inputs for word in item["text"].split())
    for _ in range(2):
        assert f"Words={word_counts.total()}\n" in run_streamjob(tmp_path, "run", job_file).stderr
        output_lines = sorted(read_output_lines(tmp_path / "wordcount-out"))
        assert output_lines == sorted(f"{word}\t{count}" for word, count in word_counts.items())


def test_cat_wc_script_output(tmp_path):
    directory = examples.copy_example("cat-wc", tmp_path)
    subprocess.run(["./run.sh"], cwd=directory, env=ENVIRON, check=True)
    examples.check_cat_wc_output(directory)
