"""A run configuration is everything that defines a run, except the history and the seed."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt

from coleman_core.errors import ColemanError
from coleman_core.policies.interface import RATIO, SECONDS, TESTS, Policy
from coleman_core.policies.user_policy import UserPolicy
from coleman_core.store.digests import digest_json
from coleman_core.store.documents import Model

# Increment this with any change to the loop, the tie-breaking, the metrics or the rewards that can change a result.
ENGINE_VERSION = 1

BudgetMode = Literal["ratio", "seconds", "tests"]
Feedback = Literal["budget", "full"]
BUDGET_UNITS: dict[BudgetMode, str] = {"ratio": "", "seconds": "s", "tests": "tests"}
BUDGET_MODE_CODES: dict[BudgetMode, int] = {"ratio": RATIO, "seconds": SECONDS, "tests": TESTS}


class Budget(NamedTuple):
    mode: BudgetMode
    size: float

    @classmethod
    def parse(cls, raw_budget: float | str) -> Self:
        """Parse a ratio (0.5 or 50%), seconds (90s) or a test count (200tests)."""
        match = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) *(|%|s|tests?)", str(raw_budget).strip().lower())
        size, unit = (float(match[1]), match[2]) if match else (0.0, "")
        size = float(f"{size / 100:.15g}") if unit == "%" else size
        if unit in ("", "%") and 0 < size <= 1:
            return cls("ratio", size)
        if unit == "s" and 0 < size < math.inf:
            return cls("seconds", size)
        if unit.startswith("test") and size >= 1 and size.is_integer():
            return cls("tests", size)
        raise ColemanError(
            f"{raw_budget!r} is not a budget. Specify a share of each build's duration above 0 and up to 1 "
            "(0.5 or 50%), seconds (90s) or a number of tests (200tests)."
        )

    def __str__(self) -> str:
        return f"{self.size:.15g}{BUDGET_UNITS[self.mode]}"


class RunConfig(Model):
    policy: str  # a built-in policy's name, or the name of a user's file or class
    policy_version: str  # a built-in policy's version, or the digest of a user's code
    policy_parameters: dict[str, float]
    reward: str
    reward_parameters: dict[str, float]
    budget_mode: BudgetMode
    budget: PositiveFloat
    feedback: Feedback
    engine_version: int = ENGINE_VERSION
    top_k: PositiveInt | None = Field(default=None, exclude_if=lambda k: k is None)  # adds the optional metrics

    @property
    def identity(self) -> str:
        return digest_json(self.model_dump(mode="json"))

    @property
    def labels(self) -> dict[str, str | float]:
        """The values of the result columns that identify this configuration."""
        values = [*sorted(self.policy_parameters.items()), *sorted(self.reward_parameters.items())]
        return {
            "policy": self.policy,
            "parameters": " ".join(f"{name}={value:.15g}" for name, value in values),
            "reward": self.reward,
            "budget_mode": self.budget_mode,
            "budget": self.budget,
            "feedback": self.feedback,
            **({"top_k": self.top_k} if self.top_k else {}),
        }


@dataclass(frozen=True)
class RunSpec:
    """A configuration together with its policy's code."""

    config: RunConfig
    policy: Policy | UserPolicy

    @property
    def is_builtin(self) -> bool:
        """Only the runs of a built-in policy have checkpoints."""
        return isinstance(self.policy, Policy)
