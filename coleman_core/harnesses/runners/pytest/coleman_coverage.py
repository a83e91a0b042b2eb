"""Measures each test's lines with coverage.py, in the encoding of evidence/coverage/records.py."""

from __future__ import annotations

import os
import re
import sys
import warnings
from base64 import b64encode
from pathlib import Path
from zlib import compress


class LineRecorder:
    def __init__(self, tools: list[Path], subject_root: Path, subject_files: list[Path]) -> None:
        self._names = {str(path): path.relative_to(subject_root).as_posix() for path in subject_files}
        sys.path[:0] = map(str, tools)
        import coverage

        # `include` takes a glob, and has no way to escape one.
        pattern = re.sub(r"[*\[\]]", "?", str(subject_root)) + "/*"
        self._coverage = coverage.Coverage(data_file=None, config_file=False, include=[pattern])
        self._coverage.set_option("run:disable_warnings", ["no-data-collected", "no-ctracer", "trace-changed"])
        if sys.version_info >= (3, 12):  # The C tracer is compiled for one Python, and the Python tracer is slow.
            self._coverage.set_option("run:core", "sysmon")

    def start_test(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._coverage.start()

    def finish_test(self) -> str:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._coverage.stop()
            data = self._coverage.get_data()
        entries = [
            f"{sum(1 << line for line in lines if line > 0):x} {self._names[path]}\n"
            for path in sorted(data.measured_files())
            if path in self._names and (lines := data.lines(path))
        ]
        data.erase()
        return b64encode(compress(os.fsencode("".join(entries)))).decode()
