"""`pytest-coleman` alone, in the oldest and the newest environment that it supports, beside real plug-ins."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coleman_core
import coleman_pytest
from tests.support import COLEMAN_EXECUTABLE, ROOT, require_or_skip

UV = Path(sys.executable).with_name("uv")
DJANGO_PROJECT = {
    "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\npythonpath = .\nfilterwarnings = error\n",
    "settings.py": "INSTALLED_APPS = ['shop']\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
    "shop/migrations/__init__.py": "",
    "shop/models.py": "from django.db import models\n"
    "class Item(models.Model): id = models.AutoField(primary_key=True)\n",
    "shop/migrations/0001_initial.py": """from django.db import migrations, models
class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Item", [("id", models.AutoField(primary_key=True))]),
        migrations.RunSQL("INSERT INTO shop_item VALUES (1)"),
    ]
""",
    "test_a.py": "import pytest\nfrom shop.models import Item\n"
    "@pytest.mark.django_db\ndef test_a(): assert Item.objects.count()",
    "test_b.py": "import os, pytest\n@pytest.mark.django_db(transaction=True)\n"
    "def test_b(): assert 'FAIL' not in os.environ",
}


def create_environment(directory, version, *requirements):
    """Return a function that runs pytest in `directory`, and the installed distributions."""
    require_or_skip(shutil.which("micromamba"), "micromamba on PATH")
    prefix = directory.with_name("environment")
    if interpreter := shutil.which(f"python{version}") if version > "3.13" else None:
        subprocess.run([UV, "venv", "-q", "-p", interpreter, prefix], check=True)
    else:
        subprocess.run(
            ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix, f"python={version}"], check=True
        )
    python = prefix / "bin" / "python"
    install = [UV, "pip", "install", "-q", "-p", python, "--reinstall-package=pytest-coleman"]
    subprocess.run([*install, ROOT / "coleman_pytest", *requirements], check=True)

    def run_pytest(status=0, **variables):
        environment = os.environ | {"COLEMAN_EXECUTABLE": str(COLEMAN_EXECUTABLE), **variables}
        command = [python, "-m", "pytest", "-v", "--coleman=shop"]
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
        assert process.returncode == status, process.stdout + process.stderr
        return process.stdout

    return run_pytest, subprocess.check_output([UV, "pip", "freeze", "-q", "-p", python], text=True)


def test_plugin_has_the_version_of_the_command():
    assert coleman_pytest.__version__ == coleman_core.__version__


@pytest.mark.system
@pytest.mark.parametrize(
    ("version", "requirements"), [("3.10", ["pytest==7.0.0", "pluggy==1.0.0", "pydantic<2"]), ("3.15", [])]
)
def test_plugin_orders_and_records_alone(tmp_path, version, requirements):
    (project := tmp_path / "project").mkdir()
    (project / "conftest.py").write_text("def pytest_collection_modifyitems(items): items.sort(key=lambda item: 0)")
    (project / "test_a.py").write_text("def test_a(): pass\ndef test_b(): pass\n")
    run_pytest, distributions = create_environment(project, version, *requirements)
    assert "numpy" not in distributions and "coleman-platform" not in distributions
    assert "Recorded in shop" in run_pytest()
    (project / "test_a.py").write_text("def test_a(): pass\ndef test_b(): assert False\n")
    assert "test_a.py::test_b, ran at position 1 of 2: it was edited" in run_pytest(1)


@pytest.mark.system
def test_plugin_keeps_djangos_transactional_tests_last(tmp_path):
    for name, text in DJANGO_PROJECT.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    run_pytest, _ = create_environment(tmp_path / "project", "3.14", "pytest-django", "django")
    assert "1 failed, 1 passed" in run_pytest(1, FAIL="1")
    output = run_pytest()
    assert "Ordered by shop" in output and "2 passed" in output
