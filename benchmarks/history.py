"""Measures history imports against a minimal pass over the same input, in CPU time."""

import json
import random
import sys
import time

from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row

MEMBER = "rtp-torrent/example@large/example@large.csv"

# Each script runs in its own process, because a child's peak memory includes its parent's at the fork.
GENERATE = f"""
import sys, zipfile
from coleman_core.history.synthetic import generate_rows
generate_rows(21_000, 935, seed=7).write_csv(sys.argv[1], line_terminator="\\r\\n")
with zipfile.ZipFile(sys.argv[2], "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
    zipfile.ZIP64_LIMIT = 1
    archive.write(sys.argv[1], "{MEMBER}")
    archive.close()
"""
FROM_ARCHIVE = f"""
import sys, zipfile, polars
polars.scan_csv(zipfile.ZipFile(sys.argv[1]).extract("{MEMBER}", sys.argv[2]), glob=False).sink_parquet(sys.argv[3])
"""
FROM_FILE = "import sys, polars; polars.scan_csv(sys.argv[1], glob=False).sink_parquet(sys.argv[2])"
PARSE = """
import glob, sys
from lxml import etree
for path in glob.glob(sys.argv[1] + "/*/*.xml"):
    etree.parse(path)
"""


def benchmark_large_archive() -> None:
    with create_scratch_workspace() as directory:
        table, archive, baseline_path = directory / "large.csv", directory / "large.zip", directory / "bare.parquet"
        measure_command(sys.executable, "-c", GENERATE, table, archive)
        csv_seconds = measure_command(sys.executable, "-c", FROM_FILE, table, baseline_path).cpu_seconds
        table.unlink()
        archive_seconds = measure_command(
            sys.executable, "-c", FROM_ARCHIVE, archive, directory / "unpacked", baseline_path
        ).cpu_seconds
        import_timing = measure_command(COLEMAN_EXECUTABLE, "history", "add", archive, "--name", "large", "--json")
        rows = json.loads(import_timing.stdout)["input_rows"]
        print_row(
            f"`history add`, {rows:,} rows in a ZIP64 archive",
            f"{import_timing.cpu_seconds:.1f} s, {import_timing.peak_mib:,.0f} MiB; "
            f"{import_timing.cpu_seconds / archive_seconds:.1f}× Polars from the archive, "
            f"{import_timing.cpu_seconds / csv_seconds:.1f}× Polars from the unpacked CSV",
            "4×, 4 GiB",
        )
        for description, *command in [("`history show`", "history", "show"), ("`replay`", "replay")]:
            timing = measure_command(COLEMAN_EXECUTABLE, *command, "large")
            print_row(f"{description} on it", f"{timing.cpu_seconds:.1f} s, {timing.peak_mib:,.0f} MiB")


def format_junit_report(number: int, case_count: int, log_line_count: int, generator: random.Random) -> str:
    """Format one class as Surefire does: the JVM's properties, then the cases with their output."""
    name = f"com.example.generated.Class{number}Test"
    lines = [f'<testsuite name="{name}" tests="{case_count}">', "<properties>"]
    lines += [f'<property name="example.property{i}" value="/opt/example/of/a/long/value/{i}"/>' for i in range(55)]
    lines.append("</properties>")
    log = "".join(
        f"12:00:{i:02} INFO [main] Service - handled &lt;request {i}&gt; in 3 ms\n" for i in range(log_line_count)
    )
    for case in range(case_count):
        body = '<failure message="no">trace</failure>' * (generator.random() < 0.005)
        body += f"<system-out>{log}</system-out>" * bool(log)
        lines.append(
            f'<testcase name="test{case}" classname="{name}" time="{generator.random():.3f}">{body}</testcase>'
        )
    return "\n".join([*lines, "</testsuite>"])


def benchmark_many_reports(case_count: int, log_line_count: int) -> None:
    with create_scratch_workspace() as directory:
        generator, size = random.Random(1), 0
        builds = [directory / "reports" / str(build) for build in range(100)]
        for build in builds:
            build.mkdir(parents=True)
            for number in range(100):
                size += (build / f"TEST-{number}.xml").write_text(
                    format_junit_report(number, case_count, log_line_count, generator)
                )
        baseline_seconds = measure_command(sys.executable, "-c", PARSE, directory / "reports").cpu_seconds
        import_timing = measure_command(COLEMAN_EXECUTABLE, "history", "add", *builds, "--name", "reports")
        print_row(
            f"`history add`, 10,000 JUnit reports of {case_count} cases and {size / 1e7:.0f} kB",
            f"{import_timing.cpu_seconds:.2f} s, {import_timing.peak_mib:,.0f} MiB; "
            f"{import_timing.cpu_seconds / baseline_seconds:.1f}× a bare lxml parse",
            "2×",
        )


def benchmark_many_appends(append_count: int = 1000) -> None:
    # Imported late, so that Polars is not part of the peak memory of the other benchmarks' child processes.
    from coleman_core.history.importer import add_history
    from coleman_core.history.repository import open_history
    from coleman_core.history.request import ImportRequest
    from coleman_core.store.workspace import Workspace

    with create_scratch_workspace() as directory:
        workspace, generator, path = Workspace.open(), random.Random(1), directory / "report.xml"
        seconds = []
        for _ in range(append_count):
            path.write_text(format_junit_report(0, 1000, 0, generator))
            start = time.process_time()
            add_history(workspace, "ci", ImportRequest((str(path),)))
            seconds.append(time.process_time() - start)
        start = time.process_time()
        open_history(workspace, "ci").scan_native().collect()
        read_seconds = time.process_time() - start
        early_seconds, late_seconds = sum(seconds[10:110]), sum(seconds[-100:])
        size = sum(file.lstat().st_size for file in workspace.home.rglob("*"))
        print_row(
            f"Append {append_count:,} of a 1,000-test report, in process",
            f"{late_seconds * 10:.0f} ms, {late_seconds / early_seconds:.1f}× an early one; "
            f"all read in {read_seconds:.2f} s; "
            f"{size / append_count / 1000:.0f} kB stored a build",
        )


def benchmark_large_report() -> None:
    output = "12:00:00 INFO [main] Service - handled request [id=17] in 3 ms\n" * 4800
    with create_scratch_workspace() as directory:
        with (path := directory / "report.xml").open("w") as file:
            file.write('<testsuite name="large">')
            for case in range(1000):
                file.write(
                    f'<testcase name="test{case}" time="1"><system-out><![CDATA[{output}]]></system-out></testcase>'
                )
            file.write("</testsuite>")
        timing = measure_command(COLEMAN_EXECUTABLE, "history", "add", path, "--name", "large")
        print_row(
            f"`history add`, a report of {path.stat().st_size / 1e6:.0f} MB, mostly output",
            f"{timing.cpu_seconds:.1f} s, {timing.peak_mib:,.0f} MiB",
            "400 MB",
        )


def benchmark_validation(suffix: str, append_count: int = 1000, test_count: int = 2000) -> None:
    """The bulk import is one command with every report, or one table with every row."""
    from coleman_core.api import Coleman

    with create_scratch_workspace() as directory:
        coleman, generator = Coleman(), random.Random(1)
        header, paths = "BuildId,Name,Duration,Verdict\n", []
        for build in range(1, append_count + 1):
            if suffix == "xml":
                text = format_junit_report(0, test_count, 0, generator)
            else:
                rows = (
                    f"{build},test{test},{generator.random():.3f},{generator.random() < 0.005:d}\n"
                    for test in range(test_count)
                )
                text = header + "".join(rows)
            paths.append(directory / f"{build}.{suffix}")
            paths[-1].write_text(text)
            coleman.add_history("appended", paths[-1])
        if suffix == "csv":
            (directory / "all.csv").write_text(
                header + "".join(path.read_text().removeprefix(header) for path in paths)
            )
            paths = [directory / "all.csv"]
        coleman.add_history("bulk", *paths)
        appended, bulk = (
            measure_command(COLEMAN_EXECUTABLE, "validate", name).cpu_seconds for name in ("appended", "bulk")
        )
        print_row(
            f"`validate` after {append_count:,} appends of {test_count:,} tests, as {suffix.upper()}",
            f"{appended:.1f} s; {appended / bulk:.1f}× that of one bulk import",
            "2×",
        )


def main() -> None:
    for case_count, log_line_count in [(12, 0), (100, 0), (20, 30)]:
        benchmark_many_reports(case_count, log_line_count)
    benchmark_large_archive()
    benchmark_large_report()
    benchmark_many_appends()
    for suffix in ("xml", "csv"):
        benchmark_validation(suffix)


if __name__ == "__main__":
    main()
