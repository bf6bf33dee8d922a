"""The committed generated files match their sources."""

import re
import shutil

import pytest
import yaml

from streamjob_api.reasons import Reason
from tools.generate import files
from tools.generate.files import REPOSITORY_ROOT
from tools.generate.reason_tables import render_reason_tables

REGENERATE_HINT = "run `make generate`"
API_FILES = files.render_api_files()


@pytest.mark.parametrize("path", API_FILES)
def test_generated_file_matches_api_types(path):
    assert (REPOSITORY_ROOT / path).read_text() == API_FILES[path], REGENERATE_HINT


@pytest.mark.skipif(not shutil.which("helm"), reason="helm is not installed")
def test_install_manifest_matches_chart():
    committed_manifest = (REPOSITORY_ROOT / files.INSTALL_MANIFEST_PATH).read_text()
    assert committed_manifest == files.render_install_manifest(), REGENERATE_HINT


def test_every_reason_has_one_table_row():
    documented_reasons = re.findall(r"^\| `(\w+)` \|", API_FILES["docs/failures.md"], re.MULTILINE)
    assert documented_reasons == list(Reason)


@pytest.mark.parametrize("docstring_line", ["", '    """A cause."""\n'])
def test_reason_without_cause_and_fix_is_rejected(docstring_line):
    with pytest.raises(ValueError, match="docstring of Example"):
        render_reason_tables(f'    # Section\n    EXAMPLE = "Example"\n{docstring_line}')


def test_every_chart_value_is_documented():
    values = yaml.safe_load((REPOSITORY_ROOT / "charts/streamjob/values.yaml").read_text())
    page = (REPOSITORY_ROOT / "docs/cluster.md").read_text()
    assert [name for name in values if f"`{name}" not in page] == []


def test_operator_directory_does_not_shadow_standard_module():
    assert not (REPOSITORY_ROOT / "operator/__init__.py").exists()
