"""Policy variants: the combinations of policy, reward and parameters that are compared, with their labels and roles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from coleman_core.comparison.analysis.schemas import BASELINE, CONTESTANT, REFERENCE
from coleman_core.comparison.options import HINDSIGHT, RECORDED
from coleman_core.policies import POLICIES
from coleman_core.simulation.run_config import Budget, RunConfig

_NON_CONTESTANT_ROLES = {HINDSIGHT: REFERENCE, RECORDED: BASELINE}


@dataclass(frozen=True)
class PolicyVariant:
    label: str  # the policy's name, followed by only the reward and parameters that distinguish this variant
    role: str
    settings: dict[Budget, RunConfig] = field(default_factory=dict)


def build_variants(settings: Sequence[RunConfig], contestants: Sequence[str]) -> list[PolicyVariant]:
    parameter_labels = defaultdict(set)
    for setting in settings:
        parameter_labels[setting.policy, setting.reward].add(str(setting.labels["parameters"]))
    has_multiple_rewards = len({setting.reward for setting in settings}) > 1
    variants: dict[str, PolicyVariant] = {}
    for setting in settings:
        label_parts = [setting.policy]
        # A policy that does not learn is identical under every reward, so it is a single variant.
        if is_learning_policy(setting):
            label_parts += [setting.reward] if has_multiple_rewards else []
            label_parts += _list_varying_parameters(setting, parameter_labels[setting.policy, setting.reward])
        label = " ".join(label_parts)
        role = CONTESTANT if setting.policy in contestants else _NON_CONTESTANT_ROLES[setting.policy]
        variant = variants.setdefault(label, PolicyVariant(label, role))
        variant.settings.setdefault(Budget(setting.budget_mode, setting.budget), setting)
    return list(variants.values())


def is_learning_policy(setting: RunConfig) -> bool:
    return setting.policy not in POLICIES or POLICIES[setting.policy].learn is not None


def _list_varying_parameters(setting: RunConfig, parameter_labels: set[str]) -> list[str]:
    """Return the `name=value` assignments of `setting` that are not common to all of `parameter_labels`."""
    common = set.intersection(*(set(label.split()) for label in parameter_labels))
    return [assignment for assignment in str(setting.labels["parameters"]).split() if assignment not in common]
