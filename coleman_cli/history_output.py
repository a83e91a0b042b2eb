"""The output that the `coleman history` commands share."""

from coleman_cli.output import print_text
from coleman_core.history.native_view import create_native_view
from coleman_core.history.repository import MANIFEST_NAME, History

_ORDER_TEXTS = {
    "numeric": "by their numbers",
    "timestamp": "by time",
    "natural": "by their labels, in natural order",
    "file": "as in the file",
}


def describe_history(history: History) -> dict[str, object]:
    """Return the `--json` object of a history."""
    manifest = history.manifest
    return {
        **manifest.model_dump(mode="json", exclude={"parts", "counts", "removed", "stable_builds"}),
        **manifest.counts.model_dump(),
        "generated": manifest.generated,
        "native": create_native_view(history),
        "receipt": history.directory / MANIFEST_NAME,
    }


def print_counts(history: History) -> None:
    manifest, counts = history.manifest, history.manifest.counts
    excluded_counts = {"duplicates": counts.duplicates} | counts.excluded.model_dump()
    row_texts = [f"{counts.input_rows:,} read", f"{counts.replayable:,} replayable"]
    row_texts += [f"{count:,} {reason.replace('_', ' ')}" for reason, count in excluded_counts.items() if count]
    print_text(f"{history.name}, version {manifest.version} ({history.identity[:12]})")
    fields = {
        "generated": "synthetic data, not evidence" if manifest.generated else "",
        "rows": ", ".join(row_texts),
        "builds": f"{counts.builds:,} of {format_count(counts.jobs, 'job')}, {counts.failing_builds:,} failing",
        "order": "by time where it is known, and otherwise as they were added"
        if len(history.versions) > 1 and manifest.order != "numeric"
        else _ORDER_TEXTS[manifest.order],
        "groups": "jobs of one build are grouped" if manifest.grouped else "none; each job is its own group",
        "context": ", ".join(manifest.context),
        "native": str(create_native_view(history)),
    }
    print_fields(fields)


def print_fields(fields: dict[str, str]) -> None:
    for label, text in fields.items():
        if text:
            print_text(f"  {label:<10} {text}")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
