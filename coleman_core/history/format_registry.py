"""The table of history formats. It imports nothing, so that reading a manifest loads no parser."""

# Each key is a module in `formats/` that implements `HistoryFormat`, and the value of `format` in a manifest. Each
# value lists the kinds of source that the format caches, its main kind first. Formats are tried in this order.
FORMATS = {
    "rtptorrent": ("table", "commits", "patches"),
    "junit": ("reports",),
    "table": ("table",),
}

# The kinds that belong to no format: jobs of another history, `BuildMetadata`, and `--function-map`.
_OTHER_KINDS = ("export", "metadata", "function_map")

SOURCE_KINDS = (*dict.fromkeys(kind for kinds in FORMATS.values() for kind in kinds), *_OTHER_KINDS)
