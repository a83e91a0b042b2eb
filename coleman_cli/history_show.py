"""`coleman history show`."""

from typing import Annotated

import typer

from coleman_cli.history_output import describe_history, format_count, print_counts, print_fields
from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.history.profile import HistoryProfile, profile_history
from coleman_core.history.recent_window import DEFAULT_WINDOW
from coleman_core.history.repository import History, open_history
from coleman_core.store.workspace import Workspace

# By JSON key: the column of the profile's tests, and the heading.
_RANKINGS = {
    "most_failing": ("failures", "most failures"),
    "most_flipping": ("flips", "most flips"),
    "slowest": ("mean_seconds", "slowest"),
}
_VERIFICATION_TEXTS = {
    "pin": "matches its pin",
    "archive-pin": "its archive matches its pin",
    "crc": "CRC checked, no pin",
}


def run_history_show(
    name: Annotated[str, typer.Argument(help="NAME, or NAME:VERSION for an earlier version.")],
    test_limit: Annotated[int, typer.Option("--top", min=0, help="The number of tests in each ranking.")] = 10,
    window: Annotated[
        int, typer.Option("--window", metavar="N", min=0, help="Rank the tests over the last N builds. 0 is all.")
    ] = DEFAULT_WINDOW,
    as_json: JsonOption = False,
) -> None:
    history = open_history(Workspace.open(), name)
    profile = profile_history(history, window or None)
    if as_json:
        rankings = {key: profile.get_top_tests(column, test_limit).to_dicts() for key, (column, _) in _RANKINGS.items()}
        details = {
            "slower": profile.slower_tests.head(test_limit).to_dicts(),
            "window": profile.window_build_count,
            "deleted_tests": profile.deleted_test_count,
            "exclusions": profile.excluded.to_dicts(),
        }
        print_json(describe_history(history) | profile.summary | rankings | details)
    else:
        _print_profile(history, profile, test_limit)


def _print_profile(history: History, profile: HistoryProfile, test_limit: int) -> None:
    print_counts(history)
    for source in history.manifest.sources:
        verification = _VERIFICATION_TEXTS.get(source.checked, "no pin")
        location = f"{source.member} in {source.origin}" if source.member else source.origin
        print_fields({"source": f"{location} (SHA-256 {source.sha256[:12]}; {verification})"})
    if history.manifest.counts.builds:
        templates = {
            "tests": "{tests:,} in all, {median_tests_a_build:,.0f} in the median build",
            "failures": "{failing_build_rate:.1%} of builds, {failure_rate:.2%} of executions",
            "seconds": "{median_build_seconds:,.1f} for the median build, {longest_build_seconds:,.1f} for the longest",
        }
        print_fields({label: template.format(**profile.summary) for label, template in templates.items()})
        deleted_text = f", without {format_count(profile.deleted_test_count, 'deleted test')}" * bool(
            profile.deleted_test_count
        )
        print_fields({"rankings": f"over the last {format_count(profile.window_build_count, 'build')}{deleted_text}"})
    rankings = {heading: profile.get_top_tests(column, test_limit) for column, heading in _RANKINGS.values()}
    for heading, tests in (rankings | {"getting slower": profile.slower_tests.head(test_limit)}).items():
        if tests.height:
            print_text()
            print_table([heading, *(name.replace("_", " ") for name in tests.columns[1:])], tests.rows())
    if rows := [row for row in profile.excluded.rows() if row[1]]:
        print_text()
        print_table(["excluded", "rows", "reason", "example"], rows)
