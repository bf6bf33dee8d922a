"""Writes all generated files. Run it with `make generate`."""

from tools.generate import files

for path, text in files.render_api_files().items():
    (files.REPOSITORY_ROOT / path).write_text(text)
(files.REPOSITORY_ROOT / files.INSTALL_MANIFEST_PATH).write_text(files.render_install_manifest())
