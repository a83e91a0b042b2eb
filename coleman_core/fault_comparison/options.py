"""The options of `coleman faults compare`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from coleman_core.replay.options import OneOrMore, OptionsModel

FaultMetric = Literal["apfd", "apfdc"]

METRIC_NAMES = {"apfd": "APFD", "apfdc": "APFDc"}


class FaultComparisonOptions(OptionsModel):
    techniques: OneOrMore[str] = Field(
        default=(),
        description="Names, your own .py files, or files of orders. original and random are added. "
        "Default: every built-in technique that applies to all cells.",
    )
    metric: Annotated[FaultMetric | None, BeforeValidator(lambda value: value and str(value).lower())] = Field(
        default=None,
        description="The metric of the ranking: apfd or apfdc. Default: apfdc, or apfd if a duration is missing.",
    )
    level: float = Field(
        default=0.05, gt=0, lt=0.5, description="The significance level: the accepted false positive rate."
    )
