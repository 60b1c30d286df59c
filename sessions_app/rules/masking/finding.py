"""Finds the secrets of a text, also where color codes or escapes disguise them."""

import html
import json
from bisect import bisect_right
from functools import lru_cache, partial
from itertools import chain
from typing import IO
from urllib.parse import unquote

from core_app.text import TERMINAL_CODE
from sessions_app.rules.masking.assignments import assigned_secrets
from sessions_app.rules.masking.keys import common_keys, known_keys
from sessions_app.rules.masking.patterns import lazy_pattern
from sessions_app.rules.masking.plurals import plural_secrets
from sessions_app.rules.masking.repeats import SeenSecrets
from sessions_app.rules.masking.sieve import Sieve
from sessions_app.rules.masking.spans import Finder, Span, merged, when_decoded
from sessions_app.rules.masking.syntaxes import syntax_secrets

# How much of a file to read on either side of an excerpt. No secret is that long.
SURROUNDING_BYTES = 64 * 1024

_SHORTEST = len("pw=x")
_LONGEST_REMEMBERED = 64
_DEEPEST = 6
_ESCAPE = lazy_pattern(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')
_WEB_ESCAPE = lazy_pattern(r"&(?:quot|#39|#x27|lt|gt);|%(?:3[AD]|22)")
_WEB_ESCAPE_SIEVE = Sieve(_WEB_ESCAPE)
_IS_TEXT = lazy_pattern(r"[ =:<\\]")
# The quote comes before the look at what precedes it, as a search skips to a first character.
_STRING = lazy_pattern(
    rf'"(?<![^\s\[{{(,:=]")(?P<content>(?:[^"\\\n]++|{_ESCAPE.pattern})*+)"(?![^\s\]}}),:;])'
)


def find_secrets(text: str, seen: SeenSecrets | None = None) -> list[Span]:
    """Where secrets stand, including repeats of those in `seen`. Adds the new ones to `seen`."""
    seen = SeenSecrets() if seen is None else seen
    spans = _recognized(text, known_keys)
    seen.add_spans(text, spans)
    return merged([*spans, *seen.repeats_in(text)])


def learn_from_text(text: str, seen: SeenSecrets) -> None:
    """Add to `seen` what `find_secrets` would, without looking for repeats."""
    seen.add_spans(text, _recognized(text, known_keys))


def find_secrets_quickly(text: str) -> list[Span]:
    """Without the rarer kinds of key, whose patterns take seconds to compile."""
    return _recognized(text, common_keys)


def _recognized(text: str, keys: Finder, depth: int = 0) -> list[Span]:
    if len(text) < _SHORTEST:
        return []
    if len(text) <= _LONGEST_REMEMBERED:
        return list(_remembered(text, keys, depth))
    return _searched(text, keys, depth)


@lru_cache(maxsize=4096)
def _remembered(text: str, keys: Finder, depth: int) -> tuple[Span, ...]:
    """Most texts are short and come again and again, as the names of a call's arguments do."""
    return tuple(_searched(text, keys, depth))


def _searched(text: str, keys: Finder, depth: int) -> list[Span]:
    deeper = partial(_recognized, keys=keys, depth=depth + 1)
    if depth < _DEEPEST and TERMINAL_CODE.search(text):
        return merged(when_decoded(text, TERMINAL_CODE, lambda _: "", deeper))
    spans = list(keys(text))
    if depth < 2 and _WEB_ESCAPE_SIEVE.may_match(text) and _WEB_ESCAPE.search(text):
        spans += when_decoded(text, _WEB_ESCAPE, lambda code: unquote(html.unescape(code)), deeper)
    # A string in double quotes is a text of its own: what starts in it ends in it.
    found = _STRING.finditer(text) if depth < _DEEPEST else ()
    strings = [match.span("content") for match in found if _IS_TEXT.search(match["content"])]
    for start, end in strings:
        inner = when_decoded(text[start:end], _ESCAPE, _unescape, deeper)
        spans += ((start + first, start + last) for first, last in inner)
    for clue, start, end in chain(
        assigned_secrets(text), syntax_secrets(text), plural_secrets(text)
    ):
        index = bisect_right(strings, (clue, len(text))) - 1
        if index < 0 or start > strings[index][1] + 1:
            spans.append((start, end))
    return merged(spans)


def secrets_of_excerpt(excerpt: str, file: IO[bytes], start: int, end: int) -> list[Span]:
    """The secrets in a file's bytes `start` to `end`, even those that the excerpt cuts."""
    first = file.seek(max(start - SURROUNDING_BYTES, 0))
    before = file.read(start - first).decode(errors="replace")
    file.seek(end)
    after = file.read(SURROUNDING_BYTES).decode(errors="replace")
    return merged(
        (max(left - len(before), 0), min(right - len(before), len(excerpt)))
        for left, right in find_secrets(before + excerpt + after)
    )


def _unescape(escape: str) -> str:
    return str(json.loads(f'"{escape}"'))
