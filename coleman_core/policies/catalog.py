"""The built-in policies and rewards as JSON-compatible data, for `coleman policies`."""

from dataclasses import asdict
from typing import Any

from coleman_core.policies import POLICIES
from coleman_core.policies.rewards import REWARDS


def build_catalog() -> dict[str, list[dict[str, Any]]]:
    policies = [
        {
            "name": name,
            "summary": policy.summary,
            "source": policy.source,
            "version": policy.version,
            "needs_context": policy.contextual,
            "parameters": [asdict(parameter) for parameter in policy.parameters],
        }
        for name, policy in POLICIES.items()
    ]
    rewards = [
        {"name": name, "summary": reward.summary, "parameters": [asdict(parameter) for parameter in reward.parameters]}
        for name, reward in REWARDS.items()
    ]
    return {"policies": policies, "rewards": rewards}
