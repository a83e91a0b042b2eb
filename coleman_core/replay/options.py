"""The options of a replay, which the command line, the API and Dagster share."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict, ValidationError, model_validator

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.replay.models import MAX_RUNS
from coleman_core.simulation.run_config import Feedback

DEFAULT_SEED = 42
MAX_SEED = 2**31 - 2


def convert_scalar(value: Any) -> Any:
    """Convert a path or a NumPy scalar to its built-in type. Return any other value unchanged."""
    if type(value) is str:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.floating):
        return float(str(value))  # `item` would turn float32(0.1) into 0.10000000149.
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def convert_to_tuple(value: Any) -> tuple[Any, ...]:
    """Return `value` as a tuple. A string, a class or a scalar becomes a one-element tuple."""
    value = convert_scalar(value)
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | type | Mapping)
    return tuple(map(convert_scalar, value)) if is_collection else (value,)


def _convert_budget(value: Any) -> Any:
    value = convert_scalar(value)
    return str(value) if isinstance(value, int | float) else value


def _check_policy_type(value: Any) -> Any:
    if not isinstance(value := convert_scalar(value), str | type):
        raise ValueError(f"expected a name, the path of a .py file or a class, not {value!r:.60}")
    return value


type Integer = Annotated[int, Strict(), BeforeValidator(convert_scalar)]
type BudgetText = Annotated[str, BeforeValidator(_convert_budget)]
type PolicyReference = Annotated[str | type, BeforeValidator(_check_policy_type)]
type OneOrMore[T] = Annotated[tuple[T, ...], BeforeValidator(convert_to_tuple)]
type ParameterValues = Annotated[
    dict[str, OneOrMore[float]], BeforeValidator(lambda value: {} if value is None else value)
]


class OptionsModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, /, **keywords: Any) -> Self:
        """Validate a user's keyword arguments. Unlike the constructor, this raises only `ColemanError`."""
        for keyword in sorted(keywords.keys() - cls.model_fields.keys()):
            suggestion = "".join(
                f" Did you mean {name!r}?" for name in get_close_matches(keyword, cls.model_fields, 1, 0.5)
            )
            raise ColemanError(
                f"There is no option {keyword!r}.{suggestion} The options are {', '.join(cls.model_fields)}."
            )
        try:
            return cls(**keywords)
        except ValidationError as error:
            raise ColemanError(f"Invalid option: {format_validation_error(error)}.") from error


class ReplayOptions(OptionsModel):
    """Every combination of policy, reward, budget, parameter values and seed is one run."""

    policies: OneOrMore[PolicyReference] = Field(
        default=("random", "ucb"), description="Names from `coleman policies`, or the paths of your own .py files."
    )
    rewards: OneOrMore[str] = Field(default=("rnfail",), description="Reward names from `coleman policies`.")
    budgets: OneOrMore[BudgetText] = Field(
        default=("0.5",), description="A share of each build's duration (0.5, 50%), seconds (90s) or tests (200tests)."
    )
    seeds: Integer = Field(default=1, description="The number of consecutive seeds to run.")
    feedback: Feedback = Field(
        default="budget",
        description="`budget`: a policy observes only the tests that ran. `full`: it observes every outcome.",
    )
    parameters: ParameterValues = Field(
        default={},
        description="`c` sets that parameter everywhere, `ucb.c` for one policy or reward. Several values are swept.",
    )
    first_seed: Integer = Field(default=DEFAULT_SEED, description="The first of the seeds.")
    top_k: Integer | None = Field(
        default=None,
        ge=1,
        le=10**9,
        description="Also score the first k ranks (precision, recall, NDCG and more), and NAPFD by error count.",
    )

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if not (1 <= self.seeds <= MAX_RUNS and self.first_seed >= 0 and self.seed_range[-1] <= MAX_SEED):
            raise ValueError(f"the number of seeds must be from 1 to {MAX_RUNS:,}, and each seed from 0 to 2**31 - 2")
        if not (self.policies and self.rewards and self.budgets):
            raise ValueError("specify at least one policy, at least one reward and at least one budget")
        return self
