import subprocess

import pytest

from coleman_core.history.repository import open_history
from tests.plugin.test_session import PLUGIN_OPTION, build_test_module

LIBRARY = """
RATE = 2
def compute_tax(price):
    return price * RATE
def load_stock():
    return 3
class Cart:
    @property
    def total(self):
        return 1
"""
TESTS = {
    "test_a": build_test_module("a1", "a2", "a3"),
    "test_b": """
    import library
    def test_b1(): pass
    def test_b2(): library.Cart().total
    def test_b3(): library.compute_tax(1)
    """,
    "test_c": """
    import library, pytest
    @pytest.fixture(scope="session")
    def stock(): return library.load_stock()
    def test_c1(stock): pass
    def test_c2(): pass
    def test_c3(): library.compute_tax(2)
    def test_c4(stock): pass
    """,
}


@pytest.fixture
def shop(project):
    project.write_modules(library=LIBRARY, **TESTS)
    return project


def edit_module(project, name, old, new):
    path = project.directory / f"{name}.py"
    path.write_text(path.read_text().replace(old, new))


def compute_order(project):
    return [name.removeprefix("test_") for name in project.run_pytest(PLUGIN_OPTION, "--coleman-no-record")]


@pytest.mark.parametrize("options", [[], ["-n2"], ["-p", "pytest_cov.plugin", "--cov=library"]])
def test_tracer_ranks_tests_that_entered_a_changed_function_first(shop, options):
    shop.run_pytest(PLUGIN_OPTION, *options)
    assert "--cov=library" not in options or "100%" in shop.output
    edit_module(shop, "library", "price * RATE", "price * RATE + 1")
    assert sorted(compute_order(shop)[:2]) == ["b3", "c3"]


def test_tracer_charges_a_shared_fixture_to_each_of_its_tests(shop):
    shop.run_pytest(PLUGIN_OPTION)
    edit_module(shop, "library", "def load_stock():\n", "\n\n\ndef load_stock():\n    pass\n")
    assert sorted(compute_order(shop)[:2]) == ["c1", "c4"]


def test_session_ranks_edited_and_new_tests_first(shop):
    shop.run_pytest(PLUGIN_OPTION)
    edit_module(shop, "test_c", "def test_c2(): pass", "def test_c2(): assert 1\ndef test_new(): pass")
    assert compute_order(shop)[:2] == ["c2", "new"]


def test_session_keeps_a_change_pending_for_tests_that_have_not_run_since(shop, workspace):
    shop.run_pytest(PLUGIN_OPTION)
    edit_module(shop, "library", "price * RATE", "price * RATE + 1")
    shop.run_pytest(PLUGIN_OPTION, "test_b.py")
    assert shop.run_pytest(PLUGIN_OPTION, failing_tests="test_c3")[0] == "test_c3"
    assert "it entered compute_tax, which changed" in shop.output
    shop.run_pytest(PLUGIN_OPTION)  # Nothing has changed, so nothing is traced or stored.
    assert len(open_history(workspace, "shop").list_function_maps(workspace)) == 3


@pytest.mark.parametrize("has_git", [False, True])
def test_session_keeps_the_history_of_a_renamed_file(shop, workspace, has_git):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    (shop.directory / ".gitignore").write_text("log\n")

    def commit_files():
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Change"]) * has_git:
            subprocess.run(["git", *arguments], cwd=shop.directory, check=True)

    commit_files()
    shop.run_pytest(PLUGIN_OPTION, failing_tests="test_c2")
    (shop.directory / "test_c.py").rename(shop.directory / "test_z.py")
    commit_files()
    assert shop.run_pytest(PLUGIN_OPTION, failing_tests="test_c2")[0] == "test_c2"
    assert "it failed in its last run" in shop.output
    assert open_history(workspace, "shop").read_changes().rows() == [(2, "test_z.py", "test_c.py")]


def test_session_keeps_the_source_order_of_a_files_affected_tests(shop):
    shop.write_modules(
        test_d="""
        import library, time
        def test_slow(): time.sleep(0.1); library.Cart().total
        def test_cart_total(): library.Cart().total
        """
    )
    shop.run_pytest(PLUGIN_OPTION)
    edit_module(shop, "library", "return 1", "return 2")
    order = compute_order(shop)
    assert sorted(order[:3]) == ["b2", "cart_total", "slow"] and order.index("slow") < order.index("cart_total")
