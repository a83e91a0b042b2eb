"""Reduces a JUnit report to its suites, cases and outcomes while it is read, in constant memory.

Captured output, failure messages and properties often hold secrets, and most of a large report's bytes. They are also
where runners write characters that XML forbids, so they are removed before any XML parser sees them.
"""

import codecs
import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

_BLOCK_BYTES = 2**20
_FRAGMENTS = {
    b"attributes": rb"""(?:[^<>"'/]++|"[^"<]*+"|'[^'<]*+'|/(?!>))*+""",
    # A faster match for the rest of most tags. No attribute's value can contain "<", so this ">" is outside them.
    b"simple": rb"[^<>]*+>(?=\s*+<)",
    # Faster still. If it passes a "<", the tag is malformed, and stays so.
    b"case": rb"testcase[^>]{0,4096}+>(?:</testcase>|(?=\s*+<))",
    b"cdata": rb"!\[CDATA\[(?:[^\]]++|\](?!\]>))*+",
    b"comment": rb"!--(?:[^-]++|-(?!->))*+",
    b"kept": rb"""/|\?xml\s|(?:\w+:)?test(?:case|suite)|\w+\smessage="collection\s\w+\""""
    rb"""|[\w:.-]++(?=\s[^<>]{0,999}xmlns:)""",
}
_FRAGMENTS[b"property"] = rb"property\s(?:%(simple)s(?<=/>)|%(attributes)s/>)" % _FRAGMENTS
# Text matches nothing.
_MARKUP = re.compile(
    rb"""<(?:
        %(property)s(?:\s*+<%(property)s)*+ | %(cdata)s\]\]> | %(comment)s-->
        | (%(case)s(?:\s*+<%(case)s)*+ | (?:%(kept)s)%(attributes)s/?> | !ENTITY)  # a run of cases, or another kept tag
        | ([A-Za-z_\x80-\xff][^\s<>/"']*+)%(attributes)s(/?>)  # the two ends of any other tag
        | ((?:%(cdata)s | %(comment)s | %(attributes)s(?:"[^"<]*+|'[^'<]*+)?)\Z)  # markup at the block's end
        | ([^!?][^\s<>]*+)  # malformed markup
    )"""
    % _FRAGMENTS,
    re.VERBOSE,
)
_SPACE_BETWEEN_TAGS = re.compile(rb">\s++<")
_KEPT_TAG = re.compile(_FRAGMENTS[b"kept"])
_QUOTED_TEXT = re.compile(rb""""[^"]*+"|'[^']*+'|(["']).*""", re.DOTALL)
_CONTROL_BYTES = bytes([*range(9), 11, 12, *range(14, 32)])
_CHARACTER = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x([0-9a-fA-F]{1,6})|([0-9]{1,7}));")


class ReducedReport(NamedTuple):
    # Of the original bytes, by which a report that is added again is recognized.
    digest: str
    content: bytes


def reduce_report(stream: IO[bytes]) -> ReducedReport:
    """Malformed markup stays malformed, so that the parser rejects it."""
    digest = hashlib.sha256()

    def read_blocks() -> Iterator[bytes]:
        for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
            digest.update(block)
            yield block

    blocks = read_blocks()
    first_block = next(blocks, b"")
    if first_block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        texts = codecs.iterdecode(chain([first_block], blocks), "utf-16", "replace")
        content = re.sub(rb"^<\?xml[^>]*>", b"", _reduce_blocks(map(str.encode, texts)))
    else:
        content = _reduce_blocks(chain([first_block], blocks))
    if b"&#" in content or len(content.translate(None, _CONTROL_BYTES)) < len(content):
        content = _CHARACTER.sub(_escape_forbidden_character, content)
    return ReducedReport(digest.hexdigest(), content)


def _reduce_blocks(blocks: Iterable[bytes]) -> bytes:
    tags, interrupted = [b""], b""
    for block in blocks:
        text = interrupted + block
        matches = _MARKUP.findall(text)
        tags += [tag for kept, name, end, _, malformed in matches if (tag := kept or name + end or malformed)]
        is_interrupted = bool(matches and matches[-1][3]) or text.endswith(b"<")
        interrupted = b"<" + _shorten_markup(matches[-1][3]) if is_interrupted else b""
    return _SPACE_BETWEEN_TAGS.sub(b"><", b"<".join(tags)) + interrupted


def _shorten_markup(markup: bytes) -> bytes:
    """Keep what determines where interrupted markup ends."""
    if len(markup) < 1024 or _KEPT_TAG.match(markup):
        return markup
    if markup.startswith((b"![CDATA[", b"!--")):
        return markup[:8] + b" " + markup[-2:]
    return _QUOTED_TEXT.sub(lambda match: match[1] or b'""', markup)


def _escape_forbidden_character(match: re.Match[bytes]) -> bytes:
    """Write a character that XML forbids as pytest does: ESC becomes `#x1B`."""
    code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else match[0][0]
    is_allowed = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code < 0x110000
    return match[0] if is_allowed else b"#x%02X" % code
