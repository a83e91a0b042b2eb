import pytest

from coleman_core.store.locks import LockHeldError, acquire_lock


def test_acquire_lock_rejects_a_second_owner_until_released(tmp_path):
    with (
        acquire_lock(tmp_path / "lock"),
        pytest.raises(LockHeldError, match="taken"),
        acquire_lock(tmp_path / "lock", error_if_held="taken"),
    ):
        pass
    with acquire_lock(tmp_path / "lock", error_if_held="taken"):
        pass
