"""All partition definitions. Dagster allows two dimensions, so cell and role share one: `cli-13/buggy|t1`."""

import warnings

import dagster as dg

from coleman_assets.cell_keys import list_cell_keys
from coleman_core.evidence.recipe import ROLES
from coleman_core.store.identifiers import validate_identifier
from coleman_core.store.workspace import Workspace

# This is the only I/O while definitions load. Only static keys can be mapped from role to cell.
CELL_KEYS = list_cell_keys(Workspace.open())
_CELL_BY_ROLE = {f"{cell}/{role}": cell for cell in CELL_KEYS.all for role in ROLES}

# A history's key is the name of a stored or declared history, of a preset, or of an RTPTorrent project.
HISTORIES = dg.DynamicPartitionsDefinition(name="history")
TRIALS = dg.DynamicPartitionsDefinition(name="trial")
DYNAMIC_PARTITIONS = {"trials": TRIALS, "histories": HISTORIES}  # By directory of the store.

CELLS = dg.StaticPartitionsDefinition(CELL_KEYS.current)
ROLES_BY_TRIAL = dg.MultiPartitionsDefinition(
    {"role": dg.StaticPartitionsDefinition([*_CELL_BY_ROLE]), "trial": TRIALS}
)
CELLS_BY_TRIAL = dg.MultiPartitionsDefinition({"cell": dg.StaticPartitionsDefinition(CELL_KEYS.all), "trial": TRIALS})

# These two mappings are in beta. pyproject.toml bounds Dagster to the release line that is tested.
with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
    BOTH_ROLES = dg.MultiPartitionMapping(
        {
            "role": dg.DimensionPartitionMapping("cell", dg.StaticPartitionMapping(_CELL_BY_ROLE)),
            "trial": dg.DimensionPartitionMapping("trial", dg.IdentityPartitionMapping()),
        }
    )
    SAME_TRIAL = dg.MultiToSingleDimensionPartitionMapping("trial")


def format_role_key(trial: str, cell: str, role: str) -> str:
    return f"{cell}/{role}|{trial}"


def format_cell_key(trial: str, cell: str) -> str:
    return f"{cell}|{trial}"


def parse_cell_key(key: str) -> tuple[str, str]:
    """Return the trial and the cell. Dagster accepts any trial ID, and its own parser fails on one with a `|`."""
    cell, _, trial = key.partition("|")
    return validate_identifier("trial ID", trial), cell


def parse_role_key(key: str) -> tuple[str, str, str]:
    """Return the trial, the cell and the role."""
    trial, cell_and_role = parse_cell_key(key)
    cell, _, role = cell_and_role.partition("/")
    return trial, cell, role
