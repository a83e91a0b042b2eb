from coleman_core.evidence.queries import query_pairs
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.support import write_cell, write_files
from tests.support import flip_byte

SUITE = """
    import contextlib, os, pathlib
    import library

    def test_bytecode_is_present_and_original():
        bytecode = pathlib.Path(library.__spec__.cached)
        assert b"original" in bytecode.read_bytes()
        assert library.get_value.__code__.co_filename == library.__file__
        with contextlib.suppress(OSError):
            bytecode.chmod(0o644)
            bytecode.write_bytes(bytecode.read_bytes().replace(b"original", b"modified"))
"""


def test_roles_share_bytecode_that_neither_they_nor_corruption_can_alter(sandbox_workspace, tmp_path):
    library = {"library/library.py": "def get_value(): return 'original'", "library/invalid.py": "print 1"}
    write_files(tmp_path / "cell", library)
    recipe = write_cell(tmp_path / "cell", {"test_it.py": SUITE}, dependencies=[{"path": "library"}])

    def list_archives():
        return sorted(sandbox_workspace.temporary.glob("libraries/precompiled-*/*.zip"))

    run_trial(sandbox_workspace, "t1", [str(recipe)], parallel=1)
    intact, corrupt = sorted(list_archives(), key=lambda path: -path.stat().st_size)
    inode, data = intact.stat().st_ino, corrupt.read_bytes()
    flip_byte(corrupt)
    run_trial(sandbox_workspace, "t2")
    assert query_pairs(sandbox_workspace)["pair"].to_list() == ["both_pass"] * 2
    assert (intact.stat().st_ino, corrupt.read_bytes()) == (inode, data)
