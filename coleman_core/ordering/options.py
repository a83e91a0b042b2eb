"""The options of `coleman order`."""

from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.options import (
    DEFAULT_SEED,
    BudgetText,
    Integer,
    OptionsModel,
    ParameterValues,
    PolicyReference,
    ReplayOptions,
)
from coleman_core.simulation.run_config import RunSpec


class OrderOptions(OptionsModel):
    policy: PolicyReference = "adaptive"
    reward: str = "rnfail"
    parameters: ParameterValues = {}  # noqa: RUF012 (pydantic copies defaults)
    seed: Integer = DEFAULT_SEED
    budget: BudgetText | None = None
    missing_ok: bool = False
    # The changed files: a file that lists them, or their paths. `since` is a Git revision to find them from.
    changes: str | Path | list[str | Path] | None = None
    since: str | None = None
    shard: str | None = None  # I/N
    shard_key: str | None = None
    directory: Path = Path()  # the project's root, for Git and for the function map

    def build_run_spec(self) -> RunSpec:
        """The policy learns with full feedback and no budget. `budget` only truncates the final order."""
        if any(len(values) > 1 for values in self.parameters.values()):
            raise ColemanError("An order takes one value for each parameter. Sweep them with `coleman replay`.")
        keywords = {"policies": self.policy, "rewards": self.reward, "parameters": self.parameters}
        (spec,) = expand_grid(ReplayOptions.parse(**keywords, budgets=1, feedback="full", first_seed=self.seed))
        return spec
