import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from coleman_core.store.publish import PublishConflictError, create_staging_directory, publish_bytes, publish_directory
from tests.support import snapshot_files


def test_publish_bytes_accepts_identical_writers_and_rejects_different_bytes(tmp_path):
    destination = tmp_path / "a" / "b" / "file"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: publish_bytes(destination, b"same"), range(32)))
    with pytest.raises(PublishConflictError, match="never overwrites"):
        publish_bytes(destination, b"diff")
    assert list(snapshot_files(tmp_path).values()) == [b"same"]


def test_publish_directory_succeeds_for_exactly_one_writer(tmp_path):
    def publish_number(number):
        with create_staging_directory(tmp_path) as staging_directory:
            (staging_directory / "one").write_text(str(number))
            (staging_directory / "two").write_text(str(number))
            return publish_directory(staging_directory, tmp_path / "result")

    with ThreadPoolExecutor(8) as pool:
        published = list(pool.map(publish_number, range(8)))
    assert published.count(True) == 1
    assert list(snapshot_files(tmp_path).values()) == [str(published.index(True)).encode()] * 2


def test_create_staging_directory_removes_only_abandoned_directories(tmp_path):
    abandoned = tmp_path / ".staging" / "abandoned"
    (abandoned / "staged").mkdir(parents=True)
    with create_staging_directory(tmp_path) as active:
        assert abandoned.exists()
        for directory in (abandoned, active.parent):
            os.utime(directory, (0, 0))
        with create_staging_directory(tmp_path):
            assert active.exists()
            assert not abandoned.exists()
