"""The columns of a history's three Parquet files. Declared context columns follow them, as Float64."""

from typing import get_args

import polars as pl

from coleman_core.history.models import ExclusionCounts, ExecutionOutcome, TableName
from coleman_core.tables.number_parsing import DURATION_STATUS_DTYPE
from coleman_core.tables.parquet import ColumnSpec, build_schema
from coleman_core.tables.timestamp_parsing import TIMESTAMP_DTYPE

OUTCOME_DTYPE = pl.Enum(get_args(ExecutionOutcome))
EXCLUSION_DTYPE = pl.Enum(list(ExclusionCounts.model_fields))

HISTORY_COLUMNS: dict[TableName, dict[str, ColumnSpec]] = {
    "observations": {
        "execution_id": ColumnSpec(pl.Int64, "1, 2, ... in replay order. Only a late or a removed build changes it"),
        "job": ColumnSpec(pl.String, "The source job's label"),
        "test": ColumnSpec(pl.String, "The test's name"),
        "position": ColumnSpec(pl.Int64, "The source's position, or else the row's index in its job, from 0"),
        "occurrence": ColumnSpec(pl.Int32, "1 for the job's first execution of this name, 2 for the second, ..."),
        "count": ColumnSpec(pl.Int32, "Cases in the execution, where the source counts them"),
        "failures": ColumnSpec(pl.Int32, "Failed cases"),
        "errors": ColumnSpec(pl.Int32, "Cases that ended in an error"),
        "skipped": ColumnSpec(pl.Int32, "Skipped cases"),
        "outcome": ColumnSpec(OUTCOME_DTYPE, "passed, failed, not_run or unknown"),
        "flaky": ColumnSpec(pl.Boolean, "It failed, was run again, and passed"),
        "duration": ColumnSpec(pl.String, "Seconds as exact decimal text; null unless available"),
        "duration_status": ColumnSpec(DURATION_STATUS_DTYPE, "available, missing or negative"),
        "duration_raw": ColumnSpec(pl.String, "The source's text, if it differs from `duration`"),
        "excluded": ColumnSpec(
            EXCLUSION_DTYPE, "outside_jobs, not_run, unknown_outcome or unavailable_duration; null if replayed"
        ),
    },
    "jobs": {
        "job": ColumnSpec(pl.String, "The source job's label. Rows are in replay order"),
        "version": ColumnSpec(pl.Int64, "The version of the history that added the job"),
        "build": ColumnSpec(pl.Int64, "Its BuildId; null if nothing in it is replayed"),
        "group": ColumnSpec(pl.Int64, "Jobs of one group ran at the same time"),
        "group_key": ColumnSpec(pl.String, "The source's value or commits that define the group"),
        "started": ColumnSpec(TIMESTAMP_DTYPE, "The start time, if known"),
        "selected": ColumnSpec(pl.Boolean, "False if --jobs excluded it"),
        "input_rows": ColumnSpec(pl.Int64, "Source rows"),
        "duplicates": ColumnSpec(pl.Int64, "Exact duplicates of a source row"),
        "observed": ColumnSpec(pl.Int64, "Executions"),
        "replayable": ColumnSpec(pl.Int64, "Executions that are replayed"),
        "replayable_failed": ColumnSpec(pl.Int64, "Replayed executions that failed"),
        "excluded_outside_jobs": ColumnSpec(pl.Int64, "Executions excluded by --jobs"),
        "excluded_not_run": ColumnSpec(pl.Int64, "Executions excluded because they did not run"),
        "excluded_unknown_outcome": ColumnSpec(pl.Int64, "Executions excluded for an unknown outcome"),
        "excluded_unavailable_duration": ColumnSpec(pl.Int64, "Executions excluded for a missing or negative duration"),
        "passed": ColumnSpec(pl.Int64, "Executions that passed, replayed or not"),
        "failed": ColumnSpec(pl.Int64, "Executions that failed"),
        "not_run": ColumnSpec(pl.Int64, "Executions that did not run"),
        "unknown": ColumnSpec(pl.Int64, "Executions with an unknown outcome"),
        "digest": ColumnSpec(pl.String, "SHA-256 of the job's logical rows"),
        "reports": ColumnSpec(pl.String, "SHA-256 of the digests of its JUnit reports"),
        "variant": ColumnSpec(pl.String, "The leg of a build matrix, if known"),
        "commit": ColumnSpec(pl.String, "The commit that was tested, if known"),
        "branch": ColumnSpec(pl.String, "The branch that was tested, if known"),
    },
    "native": {
        "BuildId": ColumnSpec(pl.Int64, "1, 2, ... in replay order"),
        "Name": ColumnSpec(pl.String, "The test's name"),
        "Duration": ColumnSpec(pl.Float64, "Seconds"),
        "Verdict": ColumnSpec(pl.Int8, "1 if it failed, else 0"),
        "SourceExecutionId": ColumnSpec(pl.Int64, "The `execution_id` in the observations"),
        "Occurrence": ColumnSpec(pl.Int32, "With Name, the test's identity"),
        "Position": ColumnSpec(pl.Int64, "The order in which CI ran the build"),
        "Group": ColumnSpec(pl.Int64, "Builds of one group are all ordered before any is learned from"),
    },
}

# The columns of a jobs file. Those after `reports` are null in store formats 1 and 2.
JOB_RECORD_SCHEMA = pl.Schema(
    build_schema(HISTORY_COLUMNS["jobs"])
    | {
        # The value of --build, or a table's label without the variant.
        "build_label": pl.String,
        # The first 64 bits of each report's digest, and its number of rows, in the order of the rows.
        "report_hashes": pl.List(pl.UInt64),
        "report_rows": pl.List(pl.Int64),
        "changes": pl.List(pl.Struct({"Path": pl.String, "OldPath": pl.String})),
        # The digests of cached files.
        "function_maps": pl.List(pl.String),
    }
)
