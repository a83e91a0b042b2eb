import pytest

from tests.plugin.test_session import build_test_module

# Replaces the call of `coleman order` with a stub, so that a test can specify any ranking.
STUB_ORDER_PLUGIN = """
import os
from coleman_pytest.session import SessionPlugin

def get_stub_answer(self, directory, names, indivisible_files):
    failing = os.environ["FAILING"].split()
    get_rank = lambda name: [*failing, name.rpartition("::")[2]].index(name.rpartition("::")[2])
    is_promoted = lambda name: "PROMOTE" in os.environ and get_rank(name) < len(failing)
    tests = [
        [name, 1, len(failing) - get_rank(name), "", is_promoted(name), False]
        for name in sorted(names[::-1], key=get_rank)
    ]
    return {"builds": 1, "tests": tests, "left_out": [], "is_ordered": True}

SessionPlugin._get_shared_answer = get_stub_answer
"""


@pytest.fixture
def run_ranked(project):
    """Rank the tests in `failing` first, with past failures, and the others in reverse order."""
    project.write_modules(ranked=STUB_ORDER_PLUGIN)
    options = ["-p", "ranked", "--coleman=shop", "--coleman-no-record"]
    return lambda failing, *extra, **env: project.run_pytest(*options, *extra, env={"FAILING": failing, **env})


def test_reorder_items_moves_only_previously_failed_tests_within_a_file(project, run_ranked):
    project.write_modules(
        test_a=build_test_module("a", "b", "c", "d"), test_b=build_test_module("e", "f"), test_c=build_test_module("g")
    )
    assert "".join(name[-1] for name in run_ranked("test_d test_f test_b")) == "dbacfeg"
    assert "".join(name[-1] for name in run_ranked("")) == "gefabcd"
    assert "".join(name[-1] for name in run_ranked("test_d test_f", "--coleman-whole-files")) == "abcdefg"


def test_reorder_items_runs_promoted_tests_apart_from_their_files(project, run_ranked):
    project.write_modules(
        test_a=build_test_module("a", "b", "c"),
        test_b="import unittest\nclass T(unittest.TestCase):\n def test_d(self): pass\n def test_e(self): pass\n",
    )
    assert "".join(name[-1] for name in run_ranked("test_b test_e", PROMOTE="1")) == "bedac"
    assert "".join(name[-1] for name in run_ranked("test_b test_e", "--coleman-whole-files", PROMOTE="1")) == "abcde"


@pytest.mark.parametrize("env", [{}, {"PROMOTE": "1"}])
def test_reorder_items_adds_no_fixture_setups(project, run_ranked, env):
    def build_fixture(name, scope, params=None):
        return f"@pytest.fixture(scope={scope!r}, params={params})\ndef {name}(): append_log('set up {name}')\n"

    imports = "import pytest\nfrom conftest import append_log\n"
    class_template = "class Test{0}:\n  def test_{0}1(self, row): pass\n  def test_{0}2(self, row): pass\n"
    project.write_modules(
        test_a=imports + build_fixture("row", "class") + class_template.format("a") + class_template.format("b"),
        test_b=imports
        + build_fixture("table", "module", [[1], [2]])
        + "def test_c(table): pass\ndef test_d(table): pass\n",
        test_c=imports
        + build_fixture("server", "session", ["x", "y"])
        + "def test_e(server): pass\ndef test_f(server): pass\n",
        pack__conftest=imports + build_fixture("disk", "package"),
        pack__test_d="def test_g(disk): pass",
        pack__test_e="def test_h(disk): pass",
    )
    (project.directory / "pack" / "__init__.py").touch()
    order = run_ranked("test_b2 test_h test_d[table1] test_a2 test_f[y] test_c[table0] test_e[x] test_b1 test_g", **env)
    assert sorted(order) == sorted(project.run_pytest())
    assert order[:2] == ["set up row", "test_b2"]
    assert order.index("test_d[table1]") < order.index("test_c[table0]")


def test_reorder_items_keeps_the_positions_of_files_with_order_marks(project, run_ranked):
    project.write_modules(
        test_a=build_test_module("a"),
        test_b=build_test_module("b"),
        test_c="import pytest\n@pytest.mark.order(-1)\n" + build_test_module("c", "d"),
    )
    assert run_ranked("test_d test_b") == ["test_b", "test_a", "test_c", "test_d"]


def test_reorder_items_preserves_moves_and_deselections_of_other_plugins(project, run_ranked):
    project.write_modules(
        other="""
        def pytest_collection_modifyitems(items):
            items[:] = sorted(items[:-1], key=lambda item: item.name == "test_a")
        """,
        **{f"test_{name}": build_test_module(name) for name in "abcd"},
    )
    assert run_ranked("test_a test_d test_c", "-p", "other") == ["test_c", "test_b", "test_a"]


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_collection_modifyitems(items): items.sort(key=is_late)",
        "def pytest_collection_modifyitems(session): session.items[:] = sorted(session.items, key=is_late)",
        "def pytest_collection_modifyitems(items):\n"
        " items[:] = [i for i in items if not is_late(i)] + [i for i in items if is_late(i)]",
        "def pytest_collection_modifyitems(items):\n"
        " for item in list(filter(is_late, items)): items.remove(item); items.append(item)",
        "@pytest.hookimpl(wrapper=True, tryfirst=True)\n"
        "def pytest_collection_modifyitems(items):\n yield\n items.sort(key=is_late)",
        "@pytest.hookimpl(hookwrapper=True)\n"
        "def pytest_collection_modifyitems(items):\n (yield).get_result()\n items.sort(key=is_late)",
    ],
)
def test_find_boundaries_keeps_a_sort_that_changed_nothing(project, run_ranked, hook):
    project.write_modules(
        other=f"import pytest\nis_late = lambda item: item.name > 'test_b'\n{hook}",
        **{f"test_{name}": build_test_module(name) for name in "abcd"},
    )
    order = run_ranked("test_d test_b", "-p", "other", PROMOTE="1")
    assert order == ["test_b", "test_a", "test_d", "test_c"]


def test_find_boundaries_repeats_no_renaming_and_no_deselection(project, run_ranked):
    project.write_modules(
        renamer="""
        def pytest_collection_modifyitems(items):
            items[:] = list(items)
            for item in items: item.name += "!"
        """,
        splitter="""
        def pytest_collection_modifyitems(config, items):
            config.hook.pytest_deselected(items=[items[0]])
            del items[0]
        """,
        **{f"test_{name}": build_test_module(name) for name in "abc"},
    )
    assert run_ranked("test_c", "-p", "renamer", "-p", "splitter") == ["test_c!", "test_b!"]
    assert "2 passed, 1 deselected" in project.output
