"""The README of a package: what it holds, and the commands that check it and run it again."""

import re
import shlex
from collections.abc import Iterator, Mapping

from coleman_core import __version__
from coleman_core.artifact_kinds import list_store_entries
from coleman_core.comparison.repository import Comparison, read_comparison
from coleman_core.evidence.plans import read_plan
from coleman_core.fault_comparison.repository import ROOT_DIRECTORY, read_fault_comparison
from coleman_core.replay.repository import list_replay_directories, read_replay
from coleman_core.replication.manifest import PACKAGE_DIRECTORY, format_code_path
from coleman_core.replication.redaction import list_collected_contexts
from coleman_core.store.workspace import Workspace

_INTRODUCTION = f"""# Replication package

Written by coleman {__version__}. Importing it runs none of its code. It holds every source.

```sh
export COLEMAN_HOME=~/replication    # a new directory, outside any Git worktree
coleman import PACKAGE.zip
coleman validate                     # recomputes datasets, histories, built-in policies' replays and reports
coleman rerun                        # runs the trials again, and lists what differs
```

`coleman rerun` runs tests in Docker, with the images listed below, which this package does not hold.
`--image` names another. `--sandbox process` runs the package's tests on your machine instead, and `--run-code`
its policies, which are in `{PACKAGE_DIRECTORY}/code/`. Use these two only if you trust its author.
`{PACKAGE_DIRECTORY}/recipes/` shows each recipe.

## Contents

The paths and commands below start at `$COLEMAN_HOME`.
"""


def format_readme(workspace: Workspace, redacted_trials: Mapping[str, str | None]) -> str:
    sections = [_INTRODUCTION]
    for entry in list_store_entries(workspace):
        lines = list(_describe_entry(workspace, entry.directory, entry.name, redacted_trials))
        # Indented, so that no name is read as Markdown.
        block = "".join(f"    {re.sub(r'[\x00-\x1f\x7f-\x9f]', '?', line)}\n" for line in lines)
        sections.append(f"### `output/{entry}`\n\n{block}")
    return "\n".join(sections)


def _describe_entry(
    workspace: Workspace, directory: str, name: str, redacted_trials: Mapping[str, str | None]
) -> Iterator[str]:
    path = workspace.output / directory / name
    if directory == "trials":
        if read_plan(workspace, name).imported:
            yield "# Observations that were made elsewhere. They cannot be run again."
        runtimes = {context.runtime for context in list_collected_contexts(workspace, name)}
        yield from sorted(
            f"# Ran in {each.image or 'the process sandbox'}: {each.toolchain}, {each.platform}" for each in runtimes
        )
        if name in redacted_trials:
            yield f"# Local paths were replaced, which changed the digests. The author's index: {redacted_trials[name]}"
        yield f"coleman faults show {name}"
    elif directory == "histories":
        yield f"coleman history show {name}"
    elif directory == "comparisons":
        comparison = read_comparison(path)
        yield f"# {comparison.lead}"
        yield _format_compare_command(workspace, comparison)
    elif directory == ROOT_DIRECTORY:
        manifest = read_fault_comparison(path).manifest
        user_paths = [_format_imported_path(each.version, each.name) for each in manifest.subject.user_techniques]
        yield f"# {manifest.lead}"
        yield shlex.join(["coleman", *manifest.subject.list_arguments(user_paths)])
    else:
        yield f"coleman validate output/{directory}/{name}"


def _format_compare_command(workspace: Workspace, comparison: Comparison) -> str:
    """Each policy file is named by the path of the version that the report compared."""
    inputs = comparison.manifest.subject.inputs
    manifests = (read_replay(directory).manifest for directory in list_replay_directories(workspace, inputs[0].name))
    paths = {
        config.policy: _format_imported_path(config.policy_version, config.policy)
        for manifest in manifests
        if manifest.identity == inputs[0].replay
        for config in manifest.settings
        if config.policy.lower().endswith(".py")
    }
    policies = tuple(paths.get(name, name) for name in comparison.config.policies)
    config = comparison.config.model_copy(update={"policies": policies})
    return config.format_command([f"{each.name}:{each.version}" for each in inputs])


def _format_imported_path(version: str, name: str) -> str:
    return f"{PACKAGE_DIRECTORY}/{format_code_path(version, name)}"
