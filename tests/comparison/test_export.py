import pytest

from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.export import export_comparison
from coleman_core.errors import ColemanError
from tests.comparison.support import MINIMAL_OPTIONS, import_builds, make_alternating_builds, make_build
from tests.support import snapshot_files


def test_export_comparison_replaces_previous_export_but_no_user_file(workspace, tmp_path):
    import_builds(workspace, "h", make_alternating_builds(1))
    import_builds(workspace, "passing", [make_build()])
    with_figures, without_figures = (compare_policies(workspace, [name], MINIMAL_OPTIONS) for name in ("h", "passing"))
    export_directory = tmp_path / "paper"
    export_comparison(workspace, with_figures, export_directory)
    (export_directory / "main.tex").write_text("user content")
    report_path = export_comparison(workspace, without_figures, export_directory)
    assert report_path.read_bytes() == without_figures.report.read_bytes()
    extra_files = snapshot_files(export_directory).keys() - snapshot_files(without_figures.directory).keys()
    assert set(map(str, extra_files)) == {"main.tex"}

    (export_directory / "tables/histories.tex").write_text("edited")
    before = snapshot_files(export_directory)
    for directory, message in (
        (export_directory, "would overwrite"),
        (export_directory / "main.tex", "is a file"),
        (without_figures.directory, "in.* the store"),
    ):
        with pytest.raises(ColemanError, match=message):
            export_comparison(workspace, with_figures, directory)
    assert snapshot_files(export_directory) == before
