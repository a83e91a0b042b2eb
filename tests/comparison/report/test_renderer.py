import csv

from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.options import ComparisonOptions
from coleman_core.history.importer import add_history
from coleman_core.history.request import ImportRequest
from tests.comparison.support import MINIMAL_OPTIONS, import_builds, make_build
from tests.replay.support import replace_options

SPECIAL_NAMES = ["<script>document.title='run'</script>", "=1+1", "_%&", "[x]*\\input{y} ~^#$ a--b " + "long" * 60]


def open_report(page, report, width):
    """Return the URLs that the page requested from the network, and the browser's console messages."""
    requested_urls, console_messages = [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.context.set_offline(True)
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(report.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    return [url for url in requested_urls if url != report.as_uri() and not url.startswith("data:")] + console_messages


def test_render_files_with_public_histories_displays_offline_at_both_widths(workspace, data, page):
    files = {
        "jade4j": "rtptorrent/neuland@jade4j/neuland@jade4j.csv",
        "retrofit": "coleman/retrofit.parquet",
        "druid": "coleman/druid.parquet",
        "iofrol": "retecs/iofrol.csv",
    }
    for name, file in files.items():
        add_history(workspace, name, ImportRequest(paths=(str(data / file),)))
    comparison = compare_policies(
        workspace, list(files), ComparisonOptions(policies=("ucb", "recently-failed"), seeds=2)
    )
    assert comparison.tables["histories"]["failing_builds"].to_list() == [96, 125, 71, 271]
    for width in (1400, 360):
        assert open_report(page, comparison.report, width) == []
        assert page.inner_text("#lead") == comparison.lead
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        image_widths = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
        assert len(image_widths) == 5 * 4 + 1
        assert all(natural > 0 and displayed > 300 for natural, displayed in image_widths)
    text = page.inner_text("body")
    assert "No job groups were used on jade4j, retrofit, druid and iofrol" in text
    assert all(digest in text for digest in comparison.tables["sources"]["sha256"])
    with page.expect_download() as download:
        page.click("#table-scores a:text('LaTeX')")
    assert download.value.path().read_bytes() == (comparison.directory / "tables/scores.tex").read_bytes()
    assert (comparison.directory / "figures/detection.pdf").read_bytes().startswith(b"%PDF")


def test_render_files_escapes_user_supplied_names(workspace, page, tmp_path):
    builds = [make_build(name, names=SPECIAL_NAMES) for name in SPECIAL_NAMES]
    import_builds(workspace, "a_b", builds, groups=[1, 1, 2, 3], generated=True)
    policy_path = tmp_path / "_<b>$x^$&.py"
    policy_path.write_text("class Policy:\n    def score(self, build):\n        return [0] * len(build.tests)\n")
    comparison = compare_policies(
        workspace, ["a_b"], replace_options(MINIMAL_OPTIONS, policies=(str(policy_path),), feedback="full")
    )

    assert open_report(page, comparison.report, 360) == []
    assert page.title() == "Test orders compared on a_b (generated)"
    assert page.locator("script").count() == 0
    assert sorted(page.locator("#table-tests td.code").all_text_contents()) == sorted(SPECIAL_NAMES)
    assert policy_path.name in page.inner_text("#table-scores")
    assert "Feedback: full" in page.inner_text("#setup")
    assert "Job groups were used on a_b (generated)" in page.inner_text("#setup")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    with (comparison.directory / "tables/tests.csv").open(newline="") as file:
        assert {row["test"] for row in csv.DictReader(file)} == {*SPECIAL_NAMES, "'=1+1"} - {"=1+1"}
    assert set(comparison.tables["tests"]["test"]) == set(SPECIAL_NAMES)
    latex = (comparison.directory / "tables/tests.tex").read_text().replace(r"\allowbreak{}", "")
    assert r"\texttt{\_\%\&}" in latex
    assert r"\textless{}script\textgreater{}" in latex
    assert r"\input" not in latex
    assert r"a\_b (generated)" in latex
