"""The workspace's directories and settings. Opening a workspace creates nothing."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations, takewhile
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from coleman_core.errors import ColemanError
from coleman_core.store.settings import DIRECTORY_SETTINGS, Settings, parse_settings, read_settings

_MAX_NAME_BYTES = 255


def get_default_home() -> Path:
    return Path(os.environ.get("COLEMAN_HOME") or user_data_path("coleman")).expanduser().resolve()


@dataclass(frozen=True)
class Workspace:
    home: Path
    cache: Path
    output: Path
    temporary: Path
    settings: Settings

    @classmethod
    def open(cls, home: str | os.PathLike[str] | None = None, settings: Settings | None = None) -> Self:
        root = get_default_home() if home is None else Path(home).expanduser().resolve()
        settings = settings or read_settings(root)
        try:
            directories = {name: _resolve_directory(name, root, settings) for name in DIRECTORY_SETTINGS}
            for name, directory in directories.items():
                _validate_directory(name, directory)
        except (OSError, RuntimeError, ValueError) as error:
            message = f"A directory of the workspace {root} is unusable: {error}. Check its settings."
            raise ColemanError(message) from error
        _require_disjoint_directories(directories)
        return cls(home=root, settings=settings, **directories)

    @classmethod
    def open_for_reading(cls, home: Path) -> Self:
        """Open another workspace where it is. The variables that override the directories apply to one's own."""
        settings = read_settings(home)
        directories = {
            name: (home / Path(getattr(settings, name)).expanduser()).resolve() for name in DIRECTORY_SETTINGS
        }
        return cls(home=home.resolve(), settings=settings, **directories)

    def override_settings(
        self, *, fetch: bool | None = None, sandbox: str | None = None, image: str | None = None
    ) -> Self:
        """Return a copy with the values of flags or of the launchpad. None leaves a setting unchanged."""
        overrides: dict[str, object] = {"fetch": fetch, "sandbox": sandbox, "image": image}
        if image is not None:
            overrides["images"] = {}
        values = self.settings.model_dump() | {key: value for key, value in overrides.items() if value is not None}
        return replace(self, settings=parse_settings(values, "Invalid option"))


def _resolve_directory(name: str, home: Path, settings: Settings) -> Path:
    override = os.environ.get(f"COLEMAN_{name.upper()}")
    return (Path(override).expanduser() if override else home / Path(getattr(settings, name)).expanduser()).resolve()


def _validate_directory(name: str, directory: Path) -> None:
    """Third-party code and data must never be stored where Git could commit them. `directory` need not exist."""
    advice = f"Set COLEMAN_HOME or COLEMAN_{name.upper()} to another directory."
    if any(len(os.fsencode(component)) > _MAX_NAME_BYTES for component in directory.parts):
        raise ColemanError(f"The {name} path {directory} has a component of over {_MAX_NAME_BYTES} bytes. {advice}")
    # `exists` and `is_file` return False on any error, such as a symlink loop or a denied permission.
    with suppress(FileNotFoundError, NotADirectoryError):
        directory.stat()
    for ancestor in (directory, *directory.parents):
        if (ancestor / ".git").exists():  # It is a file in a linked worktree or a submodule.
            if _is_ignored(directory, ancestor):
                return
            raise ColemanError(
                f"The {name} directory {directory} is inside the Git worktree {ancestor}, and Git does not report it "
                f"as ignored. Add it to .gitignore, or set COLEMAN_HOME or COLEMAN_{name.upper()} to another directory."
            )
        if ancestor.is_file():
            raise ColemanError(f"The {name} directory cannot be {directory}, because {ancestor} is a file. {advice}")


def _is_ignored(directory: Path, worktree: Path) -> bool:
    # This needs no Git, which a CI container may lack, or which may distrust the checkout's owner.
    for parent in takewhile(worktree.__ne__, (directory, *directory.parents)):
        if (path := parent / ".gitignore").is_file() and path.read_bytes().split() == [b"*"]:
            return True
    # With the slash, a pattern for directories matches one that does not exist yet.
    command = ["git", "check-ignore", "--quiet", "--", f"./{directory.relative_to(worktree).as_posix()}/"]
    with suppress(FileNotFoundError):
        return subprocess.run(command, cwd=worktree, capture_output=True, check=False).returncode == 0
    return False


def _require_disjoint_directories(directories: dict[str, Path]) -> None:
    for (name, directory), (other_name, other_directory) in permutations(directories.items(), 2):
        if directory.is_relative_to(other_directory):
            raise ColemanError(
                f"The {name} directory {directory} is inside the {other_name} directory {other_directory}. "
                "Give each its own directory."
            )
