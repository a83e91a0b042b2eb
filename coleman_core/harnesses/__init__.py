"""The harness registry. A harness is a module that implements `base.Harness`, with a directory under runners/."""

from typing import TYPE_CHECKING

from pydantic import create_model

from coleman_core.harnesses import c, junit, pytest
from coleman_core.harnesses.base import CommonOptions, Harness

HARNESSES: dict[str, Harness] = {"c": c, "junit": junit, "pytest": pytest}

# A recipe is flat, and its stored form has every harness's keys. So `Recipe` inherits from all the options models.
if TYPE_CHECKING:
    AllHarnessOptions = CommonOptions
else:
    AllHarnessOptions = create_model(
        "AllHarnessOptions", __base__=tuple(harness.OPTIONS_MODEL for harness in HARNESSES.values())
    )
