"""`coleman demo`."""

import shlex
import shutil
import sys
from typing import Annotated

import typer

from coleman_assets.demo import CELL, HISTORY, TRIAL, materialize_demo
from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.api import Coleman
from coleman_core.evidence.observations import PairCounts

_NEXT_STEPS = {
    "ui": "see all of this in Dagster",
    "history add REPORTS --name shop": "import your JUnit XML or table",
    "compare shop": "find the best policy for it",
    "faults run jsonschema-575 --trial t1 --fetch": "run a real fault in Docker",
}


def run_demo(
    audit: Annotated[bool, typer.Option(help="Also audit the validators, which takes about a minute.")] = False,
    json: JsonOption = False,
) -> None:
    executable = "coleman" if shutil.which("coleman") == sys.argv[0] else shlex.quote(sys.argv[0])
    coleman = Coleman()
    check_count = materialize_demo(coleman.workspace, audit=audit)
    matrix = coleman.matrix(TRIAL).select("cell", "triggers", "buggy", "fixed", *PairCounts.model_fields)
    pairs = coleman.pairs(TRIAL).select("test", "trigger", "buggy", "fixed", "pair")
    report = coleman.compare(HISTORY)
    scores = report.tables["scores"].filter(role="contestant", budget="0.5").select("policy", "napfd", "apfdc")
    if json:
        tables = {"matrix": matrix.to_dicts(), "pairs": pairs.to_dicts(), "summary": scores.to_dicts()}
        print_json({"checks": check_count, **tables, "report": report.report})
        return
    print_text(f"\nFault evidence: the cell {CELL} in trial {TRIAL}\n")
    print_table(matrix.columns, matrix.rows())
    print_text()
    print_table(pairs.columns, pairs.rows())
    print_text(f"\nCI history: {HISTORY}, which is generated and not real data; half of each build's time, 30 seeds\n")
    print_table(["policy", "NAPFD", "APFDc"], scores.sort("apfdc").rows())
    print_text(f"\n{check_count} asset checks passed.\nReport: {report.report}\n\nTry next:\n")
    for arguments, purpose in _NEXT_STEPS.items():
        print_text(f"  {executable} {arguments:<{max(map(len, _NEXT_STEPS))}}  # {purpose}")
