import pytest

from coleman_core.errors import ColemanError
from coleman_core.store.identifiers import validate_identifier


@pytest.mark.parametrize("name", ["../x", "a|b", "a/b", "", ".hidden", "-x", "t1\n", "a b", "*", "x" * 101])
def test_validate_identifier_rejects_path_and_partition_key_separators(name):
    with pytest.raises(ColemanError, match="not a valid trial ID"):
        validate_identifier("trial ID", name)
