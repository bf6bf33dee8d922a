"""The resume hint never skips the stage that caused a failure."""

import pytest

from streamjob_api.errors import Failure
from streamjob_api.resume_stage import find_resume_stage
from tests.support.cli_runner import run_job

STAGE_NAMES = ["one-map", "one-reduce", "two-map", "two-reduce"]


@pytest.mark.parametrize(
    ("reason", "stage_name", "expected"),
    [
        ("ScriptFailed", "two-reduce", "two-reduce"),
        ("NoSeparator", "two-reduce", "two-map"),
        ("BadValue", "two-reduce", "two-map"),
        ("ShuffleDamaged", "two-reduce", "two-map"),
        ("BadValue", "two-map", "two-map"),
        ("NoSeparator", "one-reduce", None),
        ("ScriptFailed", "one-map", None),
        ("InputMissing", "", None),
    ],
)
def test_resume_stage_is_stage_that_caused_failure(reason, stage_name, expected):
    failure = Failure(reason=reason, message="", stage=stage_name)
    assert find_resume_stage(failure, STAGE_NAMES) == expected


def test_bad_key_resumes_from_its_map_stage(tmp_path):
    steps = [{"name": "one"}, {"name": "two", "sortBy": [{"field": 1, "numeric": True}]}]
    assert "--resume-from two-map" in run_job(tmp_path, steps=steps).stderr
    steps[1]["mapper"] = "cut -d' ' -f2"
    assert run_job(tmp_path, steps=steps, resumeFrom="two-map").exit_code == 0
    assert (tmp_path / "out/part-00000").read_text() == "1\n2\n"
