import subprocess
import sys

LOAD_DEFINITIONS = """
import warnings, dagster
filters = [each for each in warnings.filters if each[0] == "ignore" and each[1] is None]
from coleman_assets.definitions import defs
dagster.Definitions.validate_loadable(defs)
assert [each for each in warnings.filters if each[0] == "ignore" and each[1] is None and each not in filters] == []
"""


def test_loading_definitions_neither_warns_nor_hides_warnings():
    result = subprocess.run([sys.executable, "-W", "default", "-c", LOAD_DEFINITIONS], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
