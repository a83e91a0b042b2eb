import subprocess
import sys


def test_evidence_modules_import_no_heavy_library():
    modules = ", ".join(f"coleman_core.evidence.{name}" for name in ("cells", "repository", "collector", "validation"))
    code = f"import sys, {modules}; print(sorted({{'polars', 'docker', 'requests'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
