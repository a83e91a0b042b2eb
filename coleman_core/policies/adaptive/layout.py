"""The indices into the arrays of `adaptive`'s state."""

# The history features are the first rows of `state.scratch`. The first four are also columns of `state.per_test`.
LAST_FAILED, RECENT_FAILURES, SAME_NAME_FAILURES, LONG_TERM_FAILURE_RATE = range(4)
NOVELTY, STALENESS, DURATION_SHARE, BIAS = range(4, 8)
HISTORY_FEATURE_COUNT = 8

# The remaining rows of `state.scratch`. The change features start at LOG_SHARE.
COST, FAILURE_SHARE, PRIORITY, RANK, LOG_ODDS = range(8, 13)
LOG_SHARE, HAS_FAILED, FILE_CHANGED, FILE_CHANGED_RECENTLY, FILE_CHANGED_OFTEN, SIMILAR_PATH = range(13, 19)
CHANGE_FEATURE_COUNT = 6
SCRATCH_ROW_COUNT = 19

# The remaining columns of `state.per_test`.
RUN_COUNT, MEAN_SECONDS, LAST_RUN_BUILD, SKIPPED_COUNT, OVERRUN_PENALTY, LAST_OVERRUN_BUILD = range(4, 10)
RECENT_EDITS, TOTAL_EDITS = range(10, 12)
PER_TEST_COLUMN_COUNT = 12

# In `state.shared`: two sums for each history feature, and each change feature's distance from its prior weight.
RESPONSIBILITY_OFFSET, EXPOSURE_OFFSET, CHANGE_WEIGHT_OFFSET = range(0, 24, HISTORY_FEATURE_COUNT)
# Then the aging factor of each small skipped count, which would otherwise take most of a budgeted run's time.
AGING_TABLE_OFFSET, AGING_TABLE_LENGTH = CHANGE_WEIGHT_OFFSET + CHANGE_FEATURE_COUNT, 64
SHARED_LENGTH = AGING_TABLE_OFFSET + AGING_TABLE_LENGTH

# In `state.parameters`.
OVERHEAD, CONFIDENCE, ROTATION = range(3)
