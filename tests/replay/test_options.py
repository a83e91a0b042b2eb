from pathlib import Path

import numpy as np
import pytest

from coleman_core.comparison.options import ComparisonOptions
from coleman_core.errors import ColemanError
from coleman_core.replay.options import ReplayOptions

MODELS = pytest.mark.parametrize("model", [ReplayOptions, ComparisonOptions])


@MODELS
def test_parse_converts_scalars_paths_and_numpy_values(model):
    parameters = {"c": np.array([0.1, 0.3], np.float32), "window": np.array(5)}
    options = model.parse(policies=Path("a.py"), budgets=np.array([0.1, 1]), seeds=np.int8(2), parameters=parameters)
    assert (options.policies, options.budgets, options.seed_range) == (("a.py",), ("0.1", "1.0"), range(42, 44))
    assert options.parameters == {"c": (0.1, 0.3), "window": (5,)}


@MODELS
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"policy": "ucb"}, "Did you mean 'policies'"),
        ({"budget": 1}, "Did you mean 'budgets'"),
        ({"seeds": np.arange(3)}, "seeds: .*integer"),
        ({"seeds": True}, "seeds: .*integer"),
        ({"policies": None}, "a .py file or a class"),
        ({"parameters": {"c": "x"}}, "parameters.c"),
        ({"parameters": [1]}, "parameters"),
    ],
)
def test_parse_rejects_invalid_keywords(model, keywords, message):
    with pytest.raises(ColemanError, match=message):
        model.parse(**keywords)


@MODELS
def test_model_fields_have_descriptions(model):
    assert all(field.description for field in model.model_fields.values())


def test_comparison_options_reject_first_seed():
    with pytest.raises(ColemanError, match="no option 'first_seed'"):
        ComparisonOptions.parse(first_seed=1)
