"""Archives are extracted completely and within their destination, or rejected."""

import io
import tarfile
import zipfile

import pytest

from streamjob_runtime.workspace import archives
from tests.support.inputs import assert_job_error
from tests.support.workspaces import create_workspace, read_tree

FILE, SYMLINK, HARDLINK = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def write_archive(path, *members):
    """Write each (name, type, content or link target) in `members` to the archive `path`."""
    if path.suffix in (".zip", ".jar"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, kind, text in members:
                header = zipfile.ZipInfo(name)
                header.external_attr = (0o120777 if kind == SYMLINK else 0o100644) << 16
                archive.writestr(header, text)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, kind, text in members:
            header = tarfile.TarInfo(name)
            header.type = kind
            header.size, header.linkname = (len(text), "") if kind == FILE else (0, text)
            archive.addfile(header, io.BytesIO(text.encode()))
    return path


def extract_archive(archive_path):
    destination = archive_path.parent / "task" / "extracted"
    archives.extract_archive(archive_path, destination, archive_path.name)
    return destination


@pytest.mark.parametrize("name", ["a.zip", "a.jar", "a.tar", "a.tar.gz", "a.TGZ"])
def test_files_and_links_are_extracted(tmp_path, name):
    archive = write_archive(tmp_path / name, ("./d/é", FILE, "text"), ("link", SYMLINK, "d/é"))
    ship = [{"path": archive.name, "name": "x", "unpack": True}]
    with create_workspace(tmp_path, ship=ship).acquire_directory() as directory:
        assert read_tree(directory) == {"x/d/é": "text", "x/link": "text"}


def test_hard_link_is_extracted_as_copy(tmp_path):
    archive = write_archive(tmp_path / "a.tar", ("a", FILE, "text"), ("b", HARDLINK, "a"))
    assert read_tree(extract_archive(archive)) == {"a": "text", "b": "text"}


UNSAFE_MEMBERS = {
    "parent directory": [("../../outside/new", FILE, "x")],
    "absolute": [("{outside}/new", FILE, "x")],
    "through a link": [("link", SYMLINK, "{outside}"), ("link/new", FILE, "x")],
    "overwriting a link": [("link", SYMLINK, "{outside}/existing"), ("link", FILE, "x")],
    "link through a link": [("link", SYMLINK, "{outside}"), ("link/new", SYMLINK, "existing")],
    "hard link": [("link", HARDLINK, "{outside}/existing"), ("link", FILE, "x")],
    "fifo": [("pipe", tarfile.FIFOTYPE, "")],
}


@pytest.mark.parametrize(
    ("name", "case"),
    [("a.tar", case) for case in UNSAFE_MEMBERS]
    + [("a.zip", case) for case in list(UNSAFE_MEMBERS)[:5]],
)
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_path_traversal_is_rejected(tmp_path, name, case):
    outside_directory = tmp_path / "outside"
    outside_directory.mkdir()
    (outside_directory / "existing").write_text("existing")
    members = [
        (path.format(outside=outside_directory), kind, text.format(outside=outside_directory))
        for path, kind, text in UNSAFE_MEMBERS[case]
    ]
    with assert_job_error("UnsafeArchive", name):
        extract_archive(write_archive(tmp_path / name, *members))
    assert read_tree(outside_directory) == {"existing": "existing"}


@pytest.mark.parametrize(
    ("name", "truncated_size"),
    [("a.zip", -30), ("a.tgz", -4), ("a.tgz", 60), ("a.tar", 1024), ("a.tar", 600), ("a.tar", 0)],
)
def test_truncated_archive_is_rejected(tmp_path, name, truncated_size):
    archive = write_archive(tmp_path / name, ("a", FILE, "a" * 500), ("b", FILE, "b"))
    archive.write_bytes(archive.read_bytes()[:truncated_size])
    with assert_job_error("CorruptArchive", f"{name} is truncated"):
        extract_archive(archive)


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
@pytest.mark.parametrize("limit_name", ["MAX_EXTRACTED_BYTES", "MAX_MEMBER_COUNT"])
def test_archive_over_limit_is_rejected(tmp_path, monkeypatch, name, limit_name):
    monkeypatch.setattr(archives, limit_name, 2)
    with assert_job_error("ArchiveTooLarge"):
        extract_archive(write_archive(tmp_path / name, *[(letter, FILE, "x") for letter in "abc"]))
    assert "c" not in read_tree(tmp_path / "task" / "extracted")
