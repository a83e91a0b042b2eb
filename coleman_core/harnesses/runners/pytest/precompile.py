"""Writes a ZIP archive of the bytecode of ../inputs/source to stdout. No module of it is imported."""

import io
import py_compile
import re
import sys
import warnings
import zipfile
from pathlib import Path

# Large, and rarely imported: a library's own tests, and Pygments' lexers for other languages.
SKIPPED_PATHS = re.compile(r"(^|/)tests/|pygments/(lexers/(?!__init__|_mapping|python|diff)|styles/[a-z])")


def main() -> None:
    warnings.simplefilter("ignore")
    root, buffer = Path("../inputs/source"), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(root.rglob("*.py")):
            name = path.relative_to(root).as_posix()
            target = path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}.pyc"
            if not path.is_file() or SKIPPED_PATHS.search(name) or target.exists():
                continue
            # By hash, because an unpacked file has a new modification time in each role.
            mode = py_compile.PycInvalidationMode.CHECKED_HASH
            if py_compile.compile(str(path), "module.pyc", name, invalidation_mode=mode, quiet=2):
                archive.writestr(zipfile.ZipInfo(target.relative_to(root).as_posix()), Path("module.pyc").read_bytes())
    sys.stdout.buffer.write(buffer.getvalue())


if __name__ == "__main__":
    main()
