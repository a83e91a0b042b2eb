"""`coleman audit --trial`: classifies released validators with a known defect, before and after its fix."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from coleman_core.audit.models import CaseResult, EvaluatedCase, Verdict
from coleman_core.errors import ColemanError
from coleman_core.evidence.datasets import load_dataset
from coleman_core.evidence.plans import read_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.store.workspace import Workspace

_DEFECTS_PATH = Path(__file__).with_suffix(".toml")


class KnownDefect(BaseModel, extra="forbid", defer_build=True):
    """One table of known_defects.toml, which documents the fields."""

    expects: str | None = None
    published: tuple[CaseResult, CaseResult]


@dataclass(frozen=True)
class DefectResult:
    cell: str
    before: CaseResult
    after: CaseResult
    published: tuple[CaseResult, CaseResult]

    @property
    def reproduced(self) -> bool:
        """True if the defect occurs only before the fix. Matching `published` is not sufficient."""
        return self.before in ("survived", "regressed", "error") and self.after in ("detected", "preserved")


def classify_known_defects(workspace: Workspace, trial: str) -> list[DefectResult]:
    defects = {cell: KnownDefect(**table) for cell, table in tomllib.loads(_DEFECTS_PATH.read_text("utf-8")).items()}
    planned_cells = read_plan(workspace, trial).cells
    cells = [cell for cell in defects if cell in planned_cells]
    if not cells:
        raise ColemanError(
            f"Trial {trial} has no cell with a known validator defect. "
            f"Run `coleman faults run {' '.join(defects)} --trial NEW --fetch`."
        )
    return [_classify_cell(cell, defects[cell], load_dataset(workspace, trial, cell).pairs) for cell in cells]


def _classify_cell(cell: str, defect: KnownDefect, pairs: pl.DataFrame) -> DefectResult:
    """The fixture's control, a valid input, is the baseline, and its trigger is the variant."""
    before, after = (
        EvaluatedCase(
            name=cell,
            expects=defect.expects,
            baseline=_infer_verdict(pairs, role, "test_control_", None),
            variant=_infer_verdict(pairs, role, "test_trigger_", defect.expects),
        ).result
        for role in ROLES
    )
    return DefectResult(cell, before, after, defect.published)


def _infer_verdict(pairs: pl.DataFrame, role: str, test_prefix: str, expects: str | None) -> Verdict:
    """Each test asserts the correct verdict, so a failure implies the opposite verdict."""
    match pairs.filter(pl.col("test").str.contains(test_prefix, literal=True))[role].to_list():
        case ["pass" | "fail" as outcome]:
            rejected = (outcome == "pass") == (expects is not None)
            return (
                Verdict(state="rejected", findings=(expects or "invalid",)) if rejected else Verdict(state="accepted")
            )
        case ["error"]:
            return Verdict(state="error")
        case _:
            return Verdict(state="unknown")
