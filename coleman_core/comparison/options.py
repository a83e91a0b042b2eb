"""The options of a comparison, and the normalized configuration that its manifest stores."""

import shlex
from collections.abc import Sequence
from typing import ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from coleman_core.policies import POLICIES
from coleman_core.replay.options import DEFAULT_SEED, BudgetText, Integer, OneOrMore, PolicyReference, ReplayOptions
from coleman_core.simulation.run_config import Budget, Feedback, RunConfig, RunSpec
from coleman_core.store.documents import Model

Metric = Literal["apfdc", "napfd"]

METRIC_NAMES = {"apfdc": "APFDc", "napfd": "NAPFD"}
RANDOM, RECORDED, HINDSIGHT = "random", "recorded", "hindsight"
FULL_BUDGET = Budget("ratio", 1.0)
# A policy observes fewer outcomes under a smaller budget, so each point of a curve needs a separate replay.
BUDGET_SWEEP = (*(Budget("ratio", percent / 100) for percent in (2, 5, *range(10, 100, 10))), FULL_BUDGET)


class ComparisonOptions(ReplayOptions):
    """The options of the replays, with other defaults, and those of the significance tests."""

    policies: OneOrMore[PolicyReference] = Field(
        default=("adaptive", "frrmab", "recently-failed", "ucb"),
        description="Names from `coleman policies`, or your own .py files. random, recorded and hindsight are added.",
    )
    budgets: OneOrMore[BudgetText] = Field(
        default=("0.1", "0.5", "0.8"), description=ReplayOptions.model_fields["budgets"].description
    )
    seeds: Integer = Field(default=30, description=ReplayOptions.model_fields["seeds"].description)
    # Not options here: `ComparisonConfig` does not store them.
    first_seed: ClassVar[int] = DEFAULT_SEED  # type: ignore[misc]
    top_k: ClassVar[None] = None  # type: ignore[misc]
    focus: BudgetText | None = Field(
        default=None, description="The budget of the significance tests. Default: the median budget."
    )
    metric: str | None = Field(
        default=None,
        description="The metric of the significance tests. Default: apfdc, or napfd if durations are zero.",
    )
    level: float = Field(default=0.05, description="The significance level: the accepted false positive rate.")

    @property
    def builtin_policy_names(self) -> set[str]:
        return {policy.lower() for policy in self.policies if isinstance(policy, str)} & POLICIES.keys()

    @model_validator(mode="after")
    def _check_significance_options(self) -> Self:
        if self.metric is not None and self.metric.lower() not in get_args(Metric):
            raise ValueError(f"the metric must be 'apfdc' or 'napfd', not {self.metric!r}")
        if not 0 < self.level < 0.5:
            raise ValueError(f"the significance level must be between 0 and 0.5, such as 0.05, not {self.level}")
        if all(isinstance(policy, str) and policy.lower() in (RANDOM, HINDSIGHT) for policy in self.policies):
            raise ValueError("specify at least one policy other than `random` and `hindsight`, which are always added")
        return self


class ComparisonConfig(Model):
    """`ComparisonOptions` with defaults resolved and lists sorted, so that equivalent options have one identity."""

    policies: tuple[str, ...] = Field(min_length=2)  # the contestants
    rewards: tuple[str, ...]
    budgets: tuple[str, ...]
    focus: str
    metric: Metric
    seeds: int
    feedback: Feedback
    parameters: dict[str, tuple[float, ...]]
    level: float = Field(gt=0, lt=0.5)

    @property
    def secondary_metric(self) -> Metric:
        return "napfd" if self.metric == "apfdc" else "apfdc"

    def format_command(self, history_names: Sequence[str]) -> str:
        """Return the shell command that reproduces the comparison."""
        flags = [
            ("policy", ",".join(self.policies)),
            ("reward", ",".join(self.rewards)),
            ("budget", ",".join(self.budgets)),
            *((name, getattr(self, name)) for name in ("focus", "metric", "seeds", "feedback", "level")),
            *(("param", f"{name}={','.join(map(str, values))}") for name, values in sorted(self.parameters.items())),
        ]
        arguments = (argument for name, value in flags for argument in (f"--{name}", str(value)))
        return shlex.join(["coleman", "compare", *history_names, *arguments])

    def matches_replay(self, configs: Sequence[RunConfig], seed_count: int) -> bool:
        budgets = {*self.budgets, *map(str, BUDGET_SWEEP)}
        expected = ({*self.policies, RECORDED, HINDSIGHT}, set(self.rewards), budgets, {self.feedback})
        rows = ((s.policy, s.reward, str(Budget(s.budget_mode, s.budget)), s.feedback) for s in configs)
        actual = tuple(map(set, zip(*rows, strict=True)))
        is_consistent = self.focus in self.budgets and RANDOM in self.policies
        return actual == expected and seed_count == self.seeds and is_consistent


def build_grid(options: ComparisonOptions) -> ReplayOptions:
    """Return the options of the replays that the comparison requires."""
    budgets, _ = _resolve_budgets(options)
    return ReplayOptions(
        policies=(*options.policies, RANDOM, RECORDED, HINDSIGHT),
        rewards=options.rewards,
        budgets=tuple(map(str, (*budgets, *BUDGET_SWEEP))),
        seeds=options.seeds,
        feedback=options.feedback,
        parameters=options.parameters,
    )


def build_config(options: ComparisonOptions, specs: Sequence[RunSpec], *, has_durations: bool) -> ComparisonConfig:
    """`has_durations` is whether every history with a failing build has an APFDc. It selects the default metric."""
    budgets, focus = _resolve_budgets(options)
    non_contestants = {HINDSIGHT} if RECORDED in options.builtin_policy_names else {HINDSIGHT, RECORDED}
    return ComparisonConfig.model_validate(
        {
            "policies": tuple(sorted({spec.config.policy for spec in specs} - non_contestants)),
            "rewards": tuple(sorted({spec.config.reward for spec in specs})),
            "budgets": tuple(map(str, budgets)),
            "focus": str(focus),
            "metric": (options.metric or ("apfdc" if has_durations else "napfd")).lower(),
            "seeds": options.seeds,
            "feedback": options.feedback,
            "parameters": {name: tuple(sorted(set(values))) for name, values in options.parameters.items()},
            "level": options.level,
        }
    )


def _resolve_budgets(options: ComparisonOptions) -> tuple[list[Budget], Budget]:
    """Return the sorted budgets, which include the focus budget, and the focus budget."""
    focus = [] if options.focus is None else [Budget.parse(options.focus)]
    budgets = sorted({*map(Budget.parse, options.budgets), *focus})
    return budgets, focus[0] if focus else budgets[(len(budgets) - 1) // 2]
