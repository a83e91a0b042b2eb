import pytest

from coleman_core.history.source_locations import locate_path, locate_test, rename_test


@pytest.mark.parametrize(
    ("name", "path", "other_path"),
    [
        ("tests.test_cart.TestTotal::test_tax[a/b.c]", "shop/tests/test_cart.py", "other/test_cart.py"),
        ("shop.CartTest$Empty::total", "core/src/test/java/shop/CartTest.java", "src/main/java/shop/Cart.java"),
        ("app.tests.CartTest::test_total", "app/tests.py", "other/tests.py"),
        ("src/cart.test.ts::adds", "src/cart.test.ts", "src/cart.ts"),
        ("features/cart.feature", "features/cart.feature", "lib/cart.rb"),
    ],
)
def test_locate_test_matches_only_its_own_file(name, path, other_path):
    assert locate_test(name).is_suffix_of(locate_path(path))
    assert not locate_test(name).is_suffix_of(locate_path(other_path))


@pytest.mark.parametrize(
    ("name", "source", "destination", "expected"),
    [
        (
            "tests.test_a.TestX::test_y[1]",
            "pkg/tests/test_a.py",
            "pkg/tests/unit/test_b.py",
            "tests.unit.test_b.TestX::test_y[1]",
        ),
        ("a.OldTest$In::t", "m/src/test/java/a/OldTest.java", "n/src/test/java/b/NewTest.java", "b.NewTest$In::t"),
        ("src/a.test.js::adds", "src/a.test.js", "lib/b.test.ts", "lib/b.test.ts::adds"),
    ],
)
def test_rename_test_is_reversible(name, source, destination, expected):
    assert rename_test(name, source, destination) == expected
    assert rename_test(expected, destination, source) == name
    assert rename_test(name, destination, source) is None
