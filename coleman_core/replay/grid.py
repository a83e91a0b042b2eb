"""Expands the options of a replay into its grid of run configurations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from coleman_core.errors import ColemanError
from coleman_core.policies import POLICIES
from coleman_core.policies.interface import Parameter, Policy
from coleman_core.policies.rewards import REWARDS
from coleman_core.policies.user_policy import UserPolicy, load_policy_class, load_policy_file
from coleman_core.replay.models import MAX_RUNS
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation.run_config import BUDGET_UNITS, Budget, RunConfig, RunSpec

MAX_CONFIGS = 10_000  # Their summaries must fit in one manifest.


def expand_grid(options: ReplayOptions) -> list[RunSpec]:
    """The result is sorted and deduplicated, so that the order of the options does not change a replay's identity."""
    policies = _load_policies(options.policies)
    rewards = {name.lower(): _look_up_name("reward", name, REWARDS).parameters for name in options.rewards}
    _check_parameter_names(options, {name: policy.parameters for name, policy in policies.items()} | rewards)
    budgets = sorted({Budget.parse(budget) for budget in options.budgets})
    specs: list[RunSpec] = []
    for (name, policy), reward, budget in product(sorted(policies.items()), sorted(rewards), budgets):
        for policy_values in _sweep_parameters(options, name, policy.parameters, reward):
            for reward_values in _sweep_parameters(options, reward, rewards[reward], reward):
                config = RunConfig(
                    policy=name,
                    policy_version=str(policy.version),
                    policy_parameters=policy_values,
                    reward=reward,
                    reward_parameters=reward_values,
                    budget_mode=budget.mode,
                    budget=budget.size,
                    feedback=options.feedback,
                    top_k=options.top_k,
                )
                specs.append(RunSpec(config, policy))
                if len(specs) > min(MAX_RUNS // options.seeds, MAX_CONFIGS):
                    raise ColemanError(
                        f"The grid exceeds the limit of {MAX_RUNS:,} runs per replay, or {MAX_CONFIGS:,} for each "
                        "seed. Split it into several replays."
                    )
    return specs


def find_run_spec(config: RunConfig) -> RunSpec | None:
    """Return None unless this release can run `config`. It never loads a user's file that a manifest names."""
    if config.policy not in POLICIES:
        return None
    parameters = {f"{config.policy}.{name}": value for name, value in config.policy_parameters.items()}
    parameters |= {f"{config.reward}.{name}": value for name, value in config.reward_parameters.items()}
    try:
        options = ReplayOptions.parse(
            policies=config.policy,
            rewards=config.reward,
            budgets=f"{config.budget!r}{BUDGET_UNITS[config.budget_mode]}",
            feedback=config.feedback,
            top_k=config.top_k,
            parameters=parameters,
        )
        (spec,) = expand_grid(options)
    except ColemanError:
        return None
    return spec if spec.config == config else None


def _load_policies(references: Sequence[str | type]) -> dict[str, Policy | UserPolicy]:
    policies: dict[str, Policy | UserPolicy] = {}
    for reference in references:
        if isinstance(reference, str) and not reference.endswith(".py"):
            policies[reference.lower()] = _look_up_name("policy", reference, POLICIES)
            continue
        policy = load_policy_file(reference) if isinstance(reference, str) else load_policy_class(reference)
        if policy.name in POLICIES or policies.setdefault(policy.name, policy).version != policy.version:
            raise ColemanError(f"Two different policies are named {policy.name}. Rename one.")
    return policies


def _look_up_name[T](kind: str, name: str, registry: Mapping[str, T]) -> T:
    if name.lower() not in registry:
        alternative = ", or the path of your own .py file" if kind == "policy" else ""
        raise ColemanError(f"There is no {kind} {name!r}. Choose from {', '.join(registry)}{alternative}.")
    return registry[name.lower()]


def _check_parameter_names(options: ReplayOptions, by_owner: Mapping[str, Sequence[Parameter]]) -> None:
    qualified_names = [f"{owner}.{parameter.name}" for owner in by_owner for parameter in by_owner[owner]]
    for name in options.parameters:
        if not any(name in (qualified, qualified.rpartition(".")[2]) for qualified in qualified_names):
            choices = ", ".join(qualified_names) or "none"
            raise ColemanError(f"No selected policy or reward has a parameter {name!r}. They have {choices}.")


def _sweep_parameters(
    options: ReplayOptions, owner: str, parameters: Sequence[Parameter], reward: str
) -> Iterator[dict[str, float]]:
    """Yield every combination of values for the parameters of `owner`, which is a policy or a reward."""
    choices = []
    for parameter in parameters:
        default = options.parameters.get(parameter.name, (parameter.by_reward.get(reward, parameter.default),))
        if not (values := options.parameters.get(f"{owner}.{parameter.name}", default)):
            raise ColemanError(f"{owner}.{parameter.name} requires at least one value.")
        choices.append(sorted({_validate_value(owner, parameter, float(value)) for value in values}))
    for combination in product(*choices):
        pairs = zip(parameters, combination, strict=True)
        yield {each.name: value for each, value in pairs if not (each.optional and value == each.default)}


def _validate_value(owner: str, parameter: Parameter, value: float) -> float:
    is_in_range = math.isfinite(value) and parameter.low <= value <= parameter.high
    if is_in_range and (value.is_integer() or not parameter.whole):
        return value + 0.0  # -0.0 would have another identity than 0.0.
    expected = "an integer" if parameter.whole else "a number"
    raise ColemanError(
        f"{owner}.{parameter.name} must be {expected} from {parameter.low:g} to {parameter.high:g}, not {value:g}."
    )
