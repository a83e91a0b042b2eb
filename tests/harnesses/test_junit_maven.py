import re

import pytest

from coleman_core.harnesses.junit_maven import translate_ant_pattern, translate_surefire_pattern


@pytest.mark.parametrize(
    ("pattern", "matching_path", "other_path"),
    [
        ("**/*Test.java", "ATest.class", "org/ATests.class"),
        ("Test*", "org/TestA.class", "Test/A.class"),
        ("org.demo.ATest", "org/demo/ATest.class", "org/other/ATest.class"),
        ("**/*$*", "org/A$B.class", "org/A.class"),
        ("**/slow/**", "org/slow/deep/A.class", "org/slower/A.class"),
        ("%regex[.*(A|B)Check.*]", "org/BCheck.class", "org/CCheck.class"),
    ],
)
def test_translate_surefire_pattern_matches_class_files(pattern, matching_path, other_path):
    assert re.fullmatch(translate_surefire_pattern(pattern), matching_path)
    assert not re.fullmatch(translate_surefire_pattern(pattern), other_path)


def test_translate_ant_pattern_keeps_a_single_wildcard_in_one_directory():
    paths = ["a.txt", "data/a.txt", "data/deep/b.bin", "aXtxt"]
    assert [path for path in paths if re.fullmatch(translate_ant_pattern("*.txt"), path)] == ["a.txt"]
    assert [path for path in paths if re.fullmatch(translate_ant_pattern("data/"), path)] == paths[1:3]
