import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from coleman_core.comparison import repository


@pytest.mark.parametrize("filename", ["engine.py", "analysis/statistics.py", "report/templates/table.tex"])
def test_compute_generator_digest_covers_every_directory(tmp_path, monkeypatch, filename):
    package_directory = shutil.copytree(Path(repository.__file__).parent, tmp_path / "comparison")
    expected = repository.compute_generator_digest()
    monkeypatch.setattr(repository, "__file__", str(package_directory / "repository.py"))
    assert repository.compute_generator_digest.__wrapped__() == expected
    with (package_directory / filename).open("a") as file:
        file.write("\n")
    assert repository.compute_generator_digest.__wrapped__() != expected


def test_import_loads_neither_scipy_nor_matplotlib():
    imports = "import sys, coleman_core.comparison.repository, coleman_core.comparison.validation"
    script = f"{imports}; print({{'scipy', 'matplotlib'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
