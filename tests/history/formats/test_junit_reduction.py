import io
import tracemalloc
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.history.formats import junit_reduction
from coleman_core.history.formats.junit_cases import parse_reports
from coleman_core.history.formats.junit_reduction import reduce_report
from coleman_core.sources.cache import get_cache_path
from tests.history.support import (
    SAMPLES,
    add_report,
    format_report,
    get_import_error,
    import_paths,
    read_column,
    write_file,
)

TEXTS = st.lists(st.sampled_from([*"<>/\"'&]-é ", "]]", "--", "<testcase name='x'/>", "y" * 700]), max_size=6).map(
    "".join
)
CHILDREN = st.builds(
    lambda tag, message, text, wrap: f"<{tag} message={quoteattr(message)}>{wrap(text)}</{tag}>",
    st.sampled_from(["failure", "error", "skipped", "system-out", "flakyFailure"]),
    TEXTS,
    TEXTS,
    st.sampled_from(
        [
            escape,
            lambda text: f"<![CDATA[{text.replace(']]>', '')}]]>",
            lambda text: f"<!--{text.replace('-', '- ')}-->",
        ]
    ),
)


def reduce_in_blocks(data, block_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(junit_reduction, "_BLOCK_BYTES", block_bytes)
        return reduce_report(io.BytesIO(data))


@given(st.lists(st.tuples(TEXTS, st.lists(CHILDREN, max_size=3)), max_size=4), st.integers(2, 90))
def test_reduce_report_keeps_every_case_for_any_block_size(cases, block_bytes):
    body = "".join(f"<testcase name={quoteattr(name)}>{''.join(children)}</testcase>" for name, children in cases)
    data = f'<?xml version="1.0"?>\n<testsuite name="s">{body}</testsuite>'.encode()
    reduced = reduce_in_blocks(data, block_bytes)
    assert reduced == reduce_report(io.BytesIO(data))
    assert parse_reports([reduced.content]) == parse_reports([data])


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.xml")), ids=lambda path: path.stem)
def test_reduce_report_keeps_real_reports_and_rejects_each_truncation(path):
    data = path.read_bytes().rstrip()
    assert parse_reports([reduce_in_blocks(data, 7).content]) == parse_reports([data])
    truncations = [reduce_report(io.BytesIO(data[:size])).content for size in range(0, len(data), 13)]
    assert all(parse_reports(truncations).errors)


@pytest.mark.parametrize(
    "wrapper", ["<system-out>{}</system-out>", "<system-out><![CDATA[{}]]></system-out>", '<failure message="{}"/>']
)
def test_reduce_report_does_not_hold_the_output(wrapper):
    stream = io.BytesIO(format_report(("C", "a", 1, wrapper.format("line of output\n" * 2_000_000))).encode())
    tracemalloc.start()
    try:
        content = reduce_report(stream).content
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(content) < 200, peak_bytes < 10 * 2**20, parse_reports([content]).errors) == (True, True, [None])


def test_output_messages_and_properties_are_not_cached(workspace):
    children = '<properties><property name="a" value="SECRET"/></properties><failure message="SECRET">SECRET</failure>'
    history = add_report(workspace, "a", children + "<system-err><![CDATA[SECRET]]></system-err><!-- SECRET -->")
    with pa.ipc.open_file(get_cache_path(workspace, history.manifest.sources[0].sha256)) as bundle:
        (content,) = bundle.read_all()["content"].to_pylist()
    assert (b"<failure>" in content, b"SECRET" in content, read_column(history, "Verdict")) == (True, False, [1])


@pytest.mark.parametrize("text", [b"\x1b[31m", b"&#27;", b"&#x0;", b"\0", b"\xff\xfe", b"&nbsp; &"])
def test_forbidden_characters_in_output_are_ignored(workspace, tmp_path, text):
    report = format_report(
        ("C", "a\x1b&#1;&#233;", 1, '<failure message="TEXT">TEXT</failure><system-out>TEXT</system-out>')
    )
    history = import_paths(workspace, write_file(tmp_path / "r.xml", report.encode().replace(b"TEXT", text)))
    assert (read_column(history, "Name"), read_column(history, "Verdict")) == (["C::a#x1B#x01é"], [1])


@pytest.mark.parametrize("block_bytes", [5, 60, 2**20])
def test_reduce_report_removes_only_text_from_consecutive_cases(block_bytes):
    cases = [b'<testcase name="a> b"/>', b'<testcase name="%s"/>' % (b"x" * 5000), b"<testcase></testcase>"] * 2
    properties = b'<property name="SECRET"/>\n <property value="a>SECRET"/>'
    for separator in (b"", b"\r\n  ", b"SECRET>", b"<!-- SECRET -->", properties):
        data = separator.join([b"<testsuite>", *cases, b"</testsuite>"])
        assert reduce_in_blocks(data, block_bytes).content == b"<testsuite>%s</testsuite>" % b"".join(cases)


@pytest.mark.parametrize(
    "children", ['<failure message="a/>', "<failure>a < b</failure>", "<failure>", '<testcase name="a" <error/>']
)
def test_malformed_markup_is_rejected(workspace, tmp_path, children):
    path = write_file(tmp_path / "r.xml", format_report(("C", "a", 1, children), ("C", "b", 1)))
    assert "is not valid XML" in get_import_error(workspace, path)


def test_other_xml_with_a_namespace_prefix_is_ignored(workspace, tmp_path):
    write_file(tmp_path / "run" / "a.xml", format_report(("C", "a", 1)))
    write_file(tmp_path / "run" / "b.xml", '<n:model version="1" xmlns:n="urn:x"><n:item/></n:model>')
    assert read_column(import_paths(workspace, tmp_path / "run"), "Name") == ["C::a"]
