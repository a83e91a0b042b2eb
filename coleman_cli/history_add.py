"""`coleman history add` and `coleman history generate`."""

from typing import Annotated, Any, Literal

import typer

from coleman_cli.history_output import describe_history, print_counts
from coleman_cli.options import FetchOption, JsonOption, split_comma_separated
from coleman_cli.output import print_json
from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace


def _declare_option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, show_default=False)


def run_history_add(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH",
            help="Tables (CSV, Parquet), JUnit reports (one file or directory per build), or RTPTorrent's "
            "directory, archive or URL. Without PATH, the project or preset comes from RTPTorrent's published archive.",
        ),
    ] = None,
    name: Annotated[str | None, _declare_option("--name", "NAME", "The history to create or to append to.")] = None,
    jobs: Annotated[list[str] | None, _declare_option("--jobs", "LABELS", "Replay only these jobs.")] = None,
    project: Annotated[
        str | None, _declare_option("--project", "OWNER@REPO", "RTPTorrent: the project to import.")
    ] = None,
    all_projects: Annotated[
        bool, typer.Option("--all", help="RTPTorrent: every project, each under its own name.")
    ] = False,
    preset: Annotated[
        str | None, _declare_option("--preset", "NAME", "RTPTorrent: a published subset of jobs (hikaricp).")
    ] = None,
    commit_file: Annotated[
        str | None, _declare_option("--commits", "FILE", "RTPTorrent: the commit file, if not in its default location.")
    ] = None,
    groups: Annotated[bool, typer.Option(help="RTPTorrent: group jobs by the commit file, if there is one.")] = True,
    download_archive: Annotated[
        bool, typer.Option("--whole", help="RTPTorrent: download the complete 5 GB archive.")
    ] = False,
    by: Annotated[
        Literal["test", "class"] | None, typer.Option(help="JUnit: the unit of a test. Default: test.")
    ] = None,
    build_label: Annotated[
        str | None, _declare_option("--build", "LABEL", "JUnit: the paths are one build with this label, or join it.")
    ] = None,
    variant: Annotated[str | None, _declare_option("--variant", "NAME", "The leg of a build matrix.")] = None,
    commit: Annotated[str | None, _declare_option("--commit", "HASH", "The commit that was tested.")] = None,
    branch: Annotated[str | None, _declare_option("--branch", "NAME", "The branch that was tested.")] = None,
    detect: Annotated[
        bool, typer.Option(help="JUnit, one build: default these three from CI variables and from Git.")
    ] = True,
    changes: Annotated[
        str | None,
        _declare_option("--changes", "FILE", "Changed files: a table with BuildId and Path, or one build's paths."),
    ] = None,
    function_map: Annotated[
        str | None, _declare_option("--function-map", "FILE", "The pytest plug-in's map, to keep with the build.")
    ] = None,
    build_column: Annotated[
        str | None, _declare_option("--build-column", "COLUMN", "The build. Default: BuildId, or else Cycle.")
    ] = None,
    test_column: Annotated[
        str | None, _declare_option("--test-column", "COLUMN", "The test's name. Default: Name.")
    ] = None,
    duration_column: Annotated[
        str | None, _declare_option("--duration-column", "COLUMN", "The duration. Default: Duration.")
    ] = None,
    outcome_column: Annotated[
        str | None, _declare_option("--outcome-column", "COLUMN", "The outcome. Default: Verdict.")
    ] = None,
    position_column: Annotated[
        str | None, _declare_option("--position-column", "COLUMN", "The order within a build.")
    ] = None,
    group_column: Annotated[
        str | None, _declare_option("--group-column", "COLUMN", "The key of jobs that ran concurrently.")
    ] = None,
    time_column: Annotated[
        str | None, _declare_option("--time-column", "COLUMN", "Order the builds by this time.")
    ] = None,
    context: Annotated[
        list[str] | None, _declare_option("--context", "COLUMNS", "Numeric features known before each build.")
    ] = None,
    unit: Annotated[
        Literal["ns", "us", "ms", "s", "min", "h"] | None, typer.Option(help="Default: the header's unit, or else s.")
    ] = None,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="Of dates like 01/02/2024. Default: inferred.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="Default: inferred from the column.")
    ] = None,
    encoding: Annotated[
        str | None, _declare_option("--encoding", "NAME", "A CSV file's encoding. Default: its BOM's, or UTF-8.")
    ] = None,
    passed_values: Annotated[
        list[str] | None, _declare_option("--passed", "VALUES", "Custom outcome values that mean passed.")
    ] = None,
    failed_values: Annotated[
        list[str] | None, _declare_option("--failed", "VALUES", "Custom outcome values that mean failed.")
    ] = None,
    not_run_values: Annotated[
        list[str] | None, _declare_option("--not-run", "VALUES", "Custom outcome values that mean not run.")
    ] = None,
    sha256: Annotated[
        str | None, _declare_option("--sha256", "DIGEST", "The expected SHA-256 of the file or archive.")
    ] = None,
    member_sha256: Annotated[
        str | None, _declare_option("--member-sha256", "DIGEST", "The expected SHA-256 of the table in an archive.")
    ] = None,
    declare_only: Annotated[
        bool, typer.Option("--declare", help="Only cache the sources; Dagster imports them.")
    ] = False,
    fetch: FetchOption = None,
    as_json: JsonOption = False,
) -> None:
    # These load Polars and Arrow, which `--help` does not need.
    from coleman_cli.history_import import import_all_projects, import_history
    from coleman_core.history.request import build_import_request

    columns = {"build": build_column, "test": test_column, "duration": duration_column, "outcome": outcome_column}
    columns |= {"position": position_column, "group": group_column, "time": time_column}
    outcomes = {"passed": passed_values, "failed": failed_values, "not_run": not_run_values}
    option_values = {
        "columns": {role: column for role, column in columns.items() if column},
        "outcomes": {value: outcome for outcome, values in outcomes.items() for value in split_comma_separated(values)},
        "context": tuple(split_comma_separated(context)),
        "jobs": tuple(sorted(set(split_comma_separated(jobs)))),
        **{"unit": unit, "decimal": decimal, "date_order": date_order, "encoding": encoding, "by": by},
    }
    if jobs and not option_values["jobs"]:
        raise ColemanError("--jobs is empty. Pass job labels, or omit it to replay every job.")
    request = build_import_request(
        *(paths or ()),
        **{key: value for key, value in option_values.items() if value},
        project=project,
        preset=preset,
        commits=commit_file,
        groups=groups,
        build=build_label,
        variant=variant,
        commit=commit,
        branch=branch,
        detect=detect,
        changes=changes,
        function_map=function_map,
        sha256=sha256,
        member_sha256=member_sha256,
        whole=download_archive,
    )
    workspace = Workspace.open().override_settings(fetch=fetch)
    if all_projects:
        if name or project or preset or jobs:
            raise ColemanError("--all names each history after its project. Omit --name, --project and --jobs.")
        result = import_all_projects(workspace, request, declare_only=declare_only, quiet=as_json)
    elif history_name := name or preset or (project or "").replace("/", "@"):
        result = import_history(workspace, history_name, request, declare_only=declare_only, quiet=as_json)
    else:
        raise ColemanError("The history needs a name. Pass --name.")
    if as_json:
        print_json(result)


def run_history_generate(
    name: Annotated[str, _declare_option("--name", "NAME", "The history to create.")],
    build_count: Annotated[int, typer.Option("--builds", min=1)] = 400,
    test_count: Annotated[int, typer.Option("--tests", min=1)] = 120,
    seed: Annotated[int, typer.Option("--seed", min=0)] = 42,
    as_json: JsonOption = False,
) -> None:
    # It loads Polars and Arrow, which `--help` does not need.
    from coleman_core.history.synthetic import add_synthetic_history

    history = add_synthetic_history(Workspace.open(), name, build_count, test_count, seed)
    if as_json:
        print_json(describe_history(history))
    else:
        print_counts(history)
