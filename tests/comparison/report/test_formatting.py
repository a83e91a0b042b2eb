import pytest

from coleman_core.comparison.report import formatting


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (formatting.format_percent(0.998), ">99%"),
        (formatting.format_percent(0.002), "<1%"),
        (formatting.format_percent(1.0), "100%"),
        (formatting.format_number(-0.0001), "0.000"),
        (formatting.format_seconds(9.996), "10.0"),
        (formatting.format_seconds(-0.01234), "−0.012"),
        (formatting.format_duration(5400), "90.0 min"),
        (formatting.format_p_value(0.0004), "<0.001"),
    ],
)
def test_format_functions_at_rounding_boundaries(actual, expected):
    assert actual == expected
