"""Runs in the sandbox, on Python 3.8 and later: prepares the import path and pytest's arguments, then supervises."""

from __future__ import annotations

import gc
import os
import re
import site
import sys
from pathlib import Path

from coleman_supervisor import Supervisor

# The text that makes each file a configuration file of pytest.
CONFIGURATION_PATTERNS = {
    "pytest.toml": rb"",
    ".pytest.toml": rb"",
    "pytest.ini": rb"",
    ".pytest.ini": rb"",
    "pyproject.toml": rb"(?m)^\s*(\[\s*)?(tool\.pytest\b|pytest\.ini_options)",
    "tox.ini": rb"(?m)^\[pytest\]",
    "setup.cfg": rb"(?m)^\[tool:pytest\]",
}


def has_configuration(start: Path, checkout: Path) -> bool:
    directories = [path for path in (start, *start.parents) if path == checkout or checkout in path.parents]
    return any(
        (directory / name).is_file() and re.search(pattern, (directory / name).read_bytes())
        for directory in directories
        for name, pattern in CONFIGURATION_PATTERNS.items()
    )


def build_arguments(test_path: Path | None, checkout: Path, flags: tuple[str, ...]) -> list[str]:
    """Without `test_path`, pytest collects its `testpaths`, or else the working directory."""
    # Capturing would put unbounded output in memory, where the sandbox's limit on output cannot see it.
    arguments = ["--capture=no", "--tb=short", "-q"]
    if not has_configuration(test_path or Path.cwd(), checkout):
        # pytest would otherwise search the directories above the sandbox.
        arguments += ["-c", os.devnull, "--rootdir=.", "--confcutdir=.", "-o", "python_files=test*.py *_test.py"]
        arguments += [f"-pno:{plugin}" for plugin in ("pastebin", "stepwise", "faulthandler")]
    # Relative, because pytest interprets "$", "[" and "::" in a path, and the checkout's parents may contain them.
    return [*arguments, *flags, *([os.path.join(".", os.path.relpath(test_path))] if test_path else [])]  # noqa: PTH118


def extend_import_path(roots: list[Path], use_site_packages: bool) -> None:
    sys.path[:0] = map(str, roots)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, roots))
    site.setquit()
    if use_site_packages:
        site.main()


def main(
    job: str,
    subject: str,
    fixture: str,
    libraries: str,
    coverage_tools: str,
    order: str,
    test_timeout: str,
    *flags: str,
) -> None:
    supervisor = Supervisor(float(test_timeout))
    # Absolute, because a test may change the working directory.
    checkout, job_directory = Path.cwd(), Path(job).resolve()
    subject_root, fixture_root = Path(subject).resolve(), Path(fixture).resolve()
    subject_root = subject_root.parent if subject_root.suffix == ".py" else subject_root
    tools = [Path(entry).resolve() for entry in coverage_tools.split(":") if entry]
    if (job_directory / "install").exists():
        from json import loads

        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        os.chdir(loads((job_directory / "install").read_text("utf-8"))["directory"] or ".")
    else:
        library_roots = [Path(entry).resolve() for entry in libraries.split(":") if entry]
        extend_import_path([subject_root, *library_roots], (job_directory / "site-packages").exists())
    test_path = None if (job_directory / "collect-project").exists() else fixture_root
    # pytest-cov's own measurement would suspend ours.
    arguments = build_arguments(test_path, checkout, ("-pno:pytest_cov", *flags) if tools else flags)

    def run_worker() -> int:
        gc.disable()  # Importing pytest creates many objects, and no garbage.
        import coleman_plugin_options
        import pytest
        from coleman_reporter import Reporter
        from coleman_selection import TestSelection

        gc.freeze()
        gc.enable()
        selection = TestSelection(job_directory, fixture_root, order)
        recorder = None
        if tools:
            from coleman_coverage import LineRecorder

            names = (job_directory / "subject-files").read_text("utf-8").split("\n")[:-1]
            recorder = LineRecorder(tools, subject_root, [checkout / name for name in names])
        reporter = Reporter(supervisor, selection, subject_root, recorder)
        return pytest.main(arguments, plugins=[coleman_plugin_options, reporter])

    supervisor.run_workers(run_worker)


if __name__ == "__main__":
    main(*sys.argv[1:])
