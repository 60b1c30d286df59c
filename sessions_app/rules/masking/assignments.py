"""Values that are given to a secret's name, in configuration, code, commands and prose.

`password: hunter` and `password: string` differ only to someone who knows the language. So a
value without quotes is masked unless it clearly is code or prose.
"""

import re
from collections.abc import Iterator

from sessions_app.rules.masking.names import Secrecy, is_secret_at, secrecy_of
from sessions_app.rules.masking.patterns import lazy_pattern
from sessions_app.rules.masking.sieve import Sieve
from sessions_app.rules.masking.spans import MASK, Clued, Span

# How far to look around a name. Every look is bounded, so that time stays linear.
_SIGHT = 300

# Every secret's name has one of these in it. Looking for them first skips most of a text.
_HINT = lazy_pattern(
    r"pass|pw|psw|psk|secret|token|key|auth|cred|cookie|bearer|salt|pepper|pin\b|otp|pat\b|sig\b"
    r"|hmac|sessid|sessionid|webhook|kennwort|mnemonic|seed phrase"
)
_HINT_SIEVE = Sieve(_HINT)
# Read backwards from the hint. It leaves out the n of a \n, and takes in the "API " of "API key".
_NAME_REVERSED = lazy_pattern(
    r"[\w.-]{0,80}(?<![nrt](?=\\))(?: (?i:ipa|ssecca|terces)\b)?", re.ASCII
)
_NAME_REST = lazy_pattern(r"[\w.-]{0,60}(?<![.-])", re.ASCII)
_SIGN = lazy_pattern(
    r"""(?P<closing>\\{0,7}["'`] | \*\*)? (?:\[\d*\]|[\]}])? (?:
        (?P<typed> (?:\??:[ ]?|[ ]) &?[A-Za-z][\w.\[\]<>| ]{0,40}? [ ]=[ ] (?=\w?["'`]) )
        | [ \t]{0,40} (?P<compared>[=!]==?) [ ]?
        | (?P<assigned> [ \t]{0,40} (?:=>|[:?+]=|\|\|=|<-|=|:(?!:|//)|：) (?:\*\*(?=[ ]))?
            [ \t]{0,40} )
        | (?P<comma> ,[ ]? ) | (?P<called> \( )
        | (?P<said> (?:[ ]for[ ][\w@.-]{1,40})? [ ](?:is|was|to|\|):?[ ]{1,40} )
        | (?P<spaced> [ \t]{1,40} )
    )""",
    re.VERBOSE | re.ASCII,
)
_OPENING_QUOTE = lazy_pattern(
    r"""(?:[bBrRuUfLNE@]|(?:Secret\w{0,6}|String::from|Some|\[\]byte)\()?
    (?P<quote>\"\"\"|'''|\\{0,7}["']|[`“‘])""",
    re.VERBOSE,
)
_CLOSING_QUOTES = {"“": "”", "‘": "’"}
_LIST = lazy_pattern(r"""\[\s{0,80}(?=["'])[^\]]{0,4000}""")
_LIST_ITEM = lazy_pattern(r"""(["'])((?:\\.|(?!\1)[^\\\n])*)\1""")

# What tools put before a line of a file: its name, its number, the sign of a diff.
_MARGIN = r"(?:[\w./-]{1,200}[:-](?=\d+[:-]))?(?:[ ]{0,8}\d{1,9}[→\t:|-])?(?:[+-](?![\w-]))?"
_INDENT = lazy_pattern(rf"{_MARGIN}[ \t]*+")
_LINE_OPENING = lazy_pattern(
    rf"(?:[\w./-]+:)?{_MARGIN}[ \t]*+(?:[#*+-][ ]?)?(?:(?:export|set|ENV|ARG)[ ])?"
)
_BLOCK_SIGN = lazy_pattern(r"(?:[|>][+\d-]{0,2})?[ \t]{0,40}(?:# [^\n]{0,200})?\r?\n")
_HEREDOC = lazy_pattern(
    r"""<<[<~-]?["']?([A-Z_]{1,20})["']?\r?\n(.{1,4000}?)\r?\n\s{0,40}\1""", re.DOTALL
)
# A YAML anchor or tag, or a line break before a string that is no key.
_BEFORE_VALUE = lazy_pattern(
    r"""(?:&\w{1,40}|!!\w{1,10}|[|>][+-]?) (?=\S)"""
    r"""|\r?\n[ \t]{1,80}(?=(["'])[^"'\n]{1,300}\1(?!:))"""
)
_FLAG = lazy_pattern(r"""[\s"'`]?(?:--\S+|-[A-Z]?[a-z]\S{3,})""")

# How far a value without quotes runs, in each kind of place.
_LINE = lazy_pattern(r"[^\r\n]*")
_WORD = lazy_pattern(r"\S*", re.ASCII)
_REST_OF_SETTING = lazy_pattern(r"\S(?:[ \t]*+(?!(?<=\s)(?:#|//))[^ \t\r\n])*")
_PARAMETER = lazy_pattern(r"""[^\s&#"'<>]*""")
_CONNECTION_FIELD = lazy_pattern(r"""\{[^}\n]{0,200}\}|(?:[^;"\r\n]|;(?![\w ]{1,40}=|["'\s]|$))*""")
_SCALAR = lazy_pattern(r"[^\s,}\]]*")
_MORE_WORDS = lazy_pattern(
    r"(?! (?:psql|pg_|mysql|np[mx]|node|yarn|python|pytest|make|go|cargo|docker|uv|bun|sh|bash))"
    r"(?: [\w!?@']{1,40}){1,12}(?=\r?\n|$)"
)

# What starts code or prose, and so no secret.
_TYPE_OR_KEYWORD = lazy_pattern(
    r"""(?: &?str | [Ss]tring | bytes | int | float | bool(?:ean)? | number | [Aa]ny | unknown
    | object | void | never | char | text | varchar | SecretStr | Optional | required | optional
    | [Nn]one | null | nil | undefined | [Tt]rue | [Ff]alse | yes | no | await | new | async
    | function | lambda | typeof | range | not | if | return
    ) (?: [,;)\]}>`"']*+ (?:\s|$) | [\[<(|] | \??[,;)] )""",
    re.VERBOSE,
)
_EXPRESSION = lazy_pattern(
    r"""[!&*$@]{0,2} [A-Za-z_] [A-Za-z_]*+ (?:\d{1,3}[A-Za-z_]*+)? (?:(?:\??\.|::|->)\w++)*
        (?: [(\[] (?: \s*$ | ["'{] | .*[)\]](?!\w) ) | <[A-Za-z][\w, ]*> | \.\(
            | \{ (?: $ | \} | \w+:[ ] ) )
    | [!&*$]? (?:self|this|cls|os|process|import|env|config|cfg|conf|settings|options|opts|args
        |params|props|req|request|response|ctx|var|secrets) (?:\??\.|->)[A-Za-z]
    | [(\[{] (?: \s | $ | [)\]}] | \.\.\. | ["'{] | [\w.]+[,:)\]}](?!\w) | [\w.]+[ ] )
    | \$\{?[{(](?!\w+:-[^}])
    | ![A-Z]\w+[ ]""",
    re.VERBOSE,
)
_PROSE = lazy_pattern(
    r"(?i:the|an?|if|it|its|is|are|was|we|you|your|use|used|uses|see|when|must|should|can|will"
    r"|to|for|in|of|and|or|with|from|that|which|this|these|only|no|not|\W+) \S"
)
_VARIABLE = lazy_pattern(r"(?P<path>[A-Za-z_]\w*(?:\??\.\w+)*)!?(?P<then>[,;)]| ?\}| [=|?&+])?")

# For a name and a value with only a space between them.
_SETS_BY_SPACE = lazy_pattern(
    r"\b(?:ENV|ARG|setenv|setx|set(?: -\w+)?|login \S+|git config(?: --\w+)?) +(?:\S+:)?$"
)
_METAVARIABLE = lazy_pattern(
    r"(?:[A-Z]+_)*(?:PASS(?:WORD)?|TOKEN|KEY|SECRET|VALUE|STRING|TEXT)(?:[\s\]`]|$)|\["
)
_ODD_WORD = lazy_pattern(r"(?=\S*\d)[\w!@#$%^&*+/=.-]{5,}(?:[\s,;)]|$)")
# What a sentence says about a password, as opposed to what it says the password is.
_PREDICATE = lazy_pattern(
    r"(?:\w{1,4}|\w+(?:ed|ing|ly|ble|ive|al|nt|ct|ry)|wrong|(?:in)?valid|empty|blank|weak|strong"
    r"|short|still|never|always|already|being|hidden|shown|given|taken|known|unset|stale|there"
    r"|plain\w*|(?:in)?secure|public|private|secret|random|unique|longer|shorter|written)\b"
)
_ONE_CALL = lazy_pattern(r"[A-Z]*[a-z]*\d*[(\[][\w!?]+[)\]]")


def assigned_secrets(text: str) -> Iterator[Clued]:
    lowered = text.encode("ascii", "replace").lower().decode()
    if not _HINT_SIEVE.may_match(lowered):
        return
    place = 0
    while hint := _HINT.search(lowered, place):
        lead = _matched(_NAME_REVERSED, text[max(hint.start() - 90, 0) : hint.start()][::-1], 0)
        name_start = hint.start() - len(lead)
        place = hint.end() + len(_matched(_NAME_REST, text, hint.end()))
        sign = _SIGN.match(text, place)
        name = text[name_start:place]
        if sign and secrecy_of(name):
            for start, end in _Assignment(text, name, name_start, sign).secrets():
                yield Clued(name_start, start, end)
                place = max(place, end)


def value_of(text: str, name: str, start: int) -> list[Span]:
    """The secret that follows the colon or equals sign at `start`, if it were given to `name`."""
    sign = _SIGN.match(text, start)
    if not sign:
        return []
    key = _matched(_NAME_REVERSED, text[max(start - 20, 0) : start][::-1], 0)
    return _Assignment(text, name, start - len(key), sign).secrets()


def _matched(pattern: re.Pattern[str], text: str, start: int) -> str:
    match = pattern.match(text, start)
    return match[0] if match else ""


class _Assignment:
    """A secret's name, the sign after it, and whatever follows."""

    def __init__(self, text: str, name: str, name_start: int, sign: re.Match[str]) -> None:
        self.text, self.name, self.sign, self.start = text, name, sign, sign.end()
        self.before = text[max(name_start - _SIGHT, 0) : name_start].rpartition("\n")[2]
        self.level = secrecy_of(name)
        # A diff puts a dash before a setting too, but a flag takes no colon.
        self.is_flag = bool(_FLAG.fullmatch(self.before[-1:] + name)) and ":" not in sign[0]
        self.opens_line = bool(_LINE_OPENING.fullmatch(self.before))
        self.is_tight = sign["assigned"] == "="  # with no spaces, as in a shell or a URL
        self.is_environment = self.is_tight and name.isupper()
        # Elsewhere `pass` is mostly a verdict or a verb.
        if name.lower() == "pass" and (self.is_tight or (self.opens_line and sign["assigned"])):
            self.level = Secrecy.TOKEN

    def secrets(self) -> list[Span]:
        if self.sign["assigned"] and self.level >= Secrecy.IF_ODD:
            if spans := self._of_several_lines():
                return spans
            self.start += len(_matched(_BEFORE_VALUE, self.text, self.start))
        if quote := _OPENING_QUOTE.match(self.text, self.start):
            spans = self._quoted(quote)
        else:
            spans = self._bare()
        return [span for span in spans if is_secret_at(self.level, self.text[slice(*span)])]

    def _of_several_lines(self) -> list[Span]:
        text, start = self.text, self.start
        if listed := _LIST.match(text, start):
            items = _LIST_ITEM.finditer(text, *listed.span())
            values = (item for item in items if not text.startswith(" =>", item.end()))
            return [item.span(2) for item in values if is_secret_at(self.level, item[2])]
        if heredoc := _HEREDOC.match(text, start):
            return [heredoc.span(2)]
        block = _BLOCK_SIGN.match(text, start)
        return self._yaml_block(block) if block and self.opens_line else []

    def _yaml_block(self, block: re.Match[str]) -> list[Span]:
        """The deeper lines under `password: |`, or under `password:` unless they are a map."""
        is_text = block[0][0] in "|>"
        spans, place = [], block.end()
        while place < len(self.text):
            line = _matched(_LINE, self.text, place)
            indent = len(_matched(_INDENT, line, 0))
            if content := line[indent:]:
                is_nested = not is_text and not re.fullmatch(
                    r"""(?:- \S|[^\s"'])[^\s:(]*""", content
                )
                if indent <= len(self.before) or is_nested:
                    break
                if is_text or is_secret_at(self.level, content.removeprefix("- ")):
                    spans.append((place + indent, place + len(line)))
            place += len(line) + 1
        return spans

    def _quoted(self, opening: re.Match[str]) -> list[Span]:
        quote, start = opening["quote"], opening.end()
        if not self._takes_a_string(quote):
            return []
        # In input('Password: ') the quote closes a string.
        is_inside = (self.before + self.sign[0]).count(quote) % 2
        if is_inside and self.text[start : start + 1] in " \r\n)],;:+}.":
            return []
        closing = re.escape(_CLOSING_QUOTES.get(quote, quote))
        # A doubled quote is one that SQL and YAML escape.
        content = rf"(?:{closing}{closing}(?=\w)|(?!{closing})(?:\\.|[^\r\n]))*"
        end = start + len(_matched(re.compile(content), self.text, start))
        if self.text[end : end + 1] in "\r\n" and (self.opens_line or len(quote) == 3):
            end = max(end, self.text.find(quote, end, end + 8000))
        elif self.is_environment and self.text[end + 1 : end + 2].isalnum():
            end += len(_matched(_WORD, self.text, end))  # a shell joins "a"b into one word
        return [(start, end)]

    def _takes_a_string(self, quote: str) -> bool:
        sign, name = self.sign, self.name.lower()
        if name == "pass" and sign["assigned"] and quote != "`":
            self.level = Secrecy.PASSWORD
        if sign["closing"] and re.search(r"""\? ["']$""", self.before):  # ok ? "pass" : "fail"
            return False
        if sign["comma"]:  # define('DB_PASSWORD', '…'), but no list of field names
            is_call = re.search(r"""\w\(\s?\\*["']#?$""", self.before)
            return bool(sign["closing"] and (is_call or self.is_flag or self.name.isupper())) and (
                not re.match(r"\W*(?:(?:[A-Z]+_[A-Z_]+|--?[a-z-]+)\W|\w+\W{1,2}:)", self._ahead())
            )
        if sign["called"]:
            return bool(re.search(r"(?:^|\.)(?:set|with|password$)", name))
        if sign["spaced"] and not self.is_flag:  # as in SQL; but prose quotes names like this too
            if quote == "`" or sign["closing"]:
                self.level = min(self.level, Secrecy.IF_ODD)
            return not sign["closing"] or self.name.isupper()
        if sign["compared"]:  # typeof token === "string", or a parser's token == "("
            return self.level is Secrecy.PASSWORD and "typeof" not in self.before
        return True

    def _ahead(self) -> str:
        return self.text[self.start : self.start + _SIGHT].partition("\n")[0].rstrip()

    def _bare(self) -> list[Span]:
        ahead, sign = self._ahead(), self.sign
        if not ahead or ahead.startswith(MASK):
            return []
        if sign["comma"] or sign["called"] or sign["compared"]:
            return []
        if not sign["assigned"] and not self._is_set_by_space(ahead):
            # In a sentence, a plain word is the secret only after "the password is".
            is_told = self.name.lower().endswith("password") and sign[0].endswith(" is ")
            is_told = is_told and ahead[0].isalpha() and not _PREDICATE.match(ahead)
            self.level = self.level if is_told else min(self.level, Secrecy.IF_ODD)
            self.opens_line = False
            if not is_told and not _ODD_WORD.match(ahead):
                return []
        word = _matched(_WORD, ahead, 0).rstrip(",;.)]\"'`\\")
        if self._is_code(ahead) or not is_secret_at(self.level, word):
            return []
        return [(self.start, self.start + len(self._whole_value()))]

    def _is_set_by_space(self, ahead: str) -> bool:
        """As after a flag, in a Dockerfile, in .netrc or in redis.conf."""
        if not self.sign["spaced"] or self.sign["closing"] or ahead.startswith("-"):
            return False
        if self.is_flag:  # help texts write --token TOKEN
            is_help = _METAVARIABLE.match(ahead) or _PROSE.match(ahead)
            return not is_help and "  " not in self.sign[0]
        is_only_word = self.opens_line and " " not in ahead and self.level is Secrecy.PASSWORD
        is_setting = (
            is_only_word and self.name.islower() and not self.before.strip("\t →0123456789")
        )
        return is_setting or bool(_SETS_BY_SPACE.search(self.before))

    def _is_code(self, ahead: str) -> bool:
        if self.is_environment:
            return bool(
                re.match(r"""\$\{?[{(](?!\w+:-[^}])|[\w.]+[(\[]["']|process\.env\.""", ahead)
            )
        if self.name == "PASS" or (self.sign[0] == ":" and re.match(r"\d+:", ahead)):
            return True  # a test's verdict, or a line of the file token.ex
        if self.opens_line and self.sign[0] != " = " and _ONE_CALL.fullmatch(ahead):
            return False  # code would have a comma after it
        if _TYPE_OR_KEYWORD.match(ahead) or _EXPRESSION.match(ahead):
            return True
        if not self.is_tight and _PROSE.match(ahead):
            return True
        return self._is_variable(ahead)

    def _is_variable(self, ahead: str) -> bool:
        variable = _VARIABLE.match(ahead)
        if not variable or not (variable["then"] or ahead[variable.end() :][:1] in " "):
            return False
        path = variable["path"]
        if re.search(r"\d", path) or re.match(r"[,;)]\w", ahead[len(path) :]):
            return False
        is_statement = re.search(r"\b(?:const|let|var|val|if|elif|while) $", self.before)
        is_field = re.match(r"(?:self|this|\w)\.", self.name)
        if is_statement or is_field or ":=" in self.sign[0]:
            return True
        if self.is_tight and not (variable["then"] in (",", ")") and self._is_in_a_call()):
            return False
        # As in password=password and token: accessToken, but not password=topsecret.
        field = path.rpartition(".")[2]
        if variable["then"] and field.lower() == self.name.lower():
            return True
        if not re.search(r"[a-z][A-Z._]|[A-Z]_", path):
            return False
        if variable["then"]:
            return self.level < Secrecy.PASSWORD or secrecy_of(field) > Secrecy.NONE
        return "." in path and self.sign[0] == " = " and secrecy_of(field) > Secrecy.NONE

    def _is_in_a_call(self) -> bool:
        return "(" in self.before or self.before.isspace()

    def _whole_value(self) -> str:
        text, start = self.text, self.start
        if self.sign["closing"] and self.sign["closing"][-1] in "\"'":
            return _matched(_SCALAR, text, start)
        if self.is_tight and self.before.endswith(("?", "&", "&amp;")):
            return _matched(_PARAMETER, text, start)
        if self.is_tight and re.search(r"=[^;]*;$", self.before):
            return _matched(_CONNECTION_FIELD, text, start)
        if not self.opens_line or self.is_flag or self.level < Secrecy.TOKEN:
            return _matched(_WORD, text, start).rstrip(",;.)]}\"'`\\")
        if not self.is_tight:
            return _matched(_REST_OF_SETTING, text, start)
        # A .env file allows spaces, but in a shell the next word is the command.
        word = _matched(_WORD, text, start)
        return word + _matched(_MORE_WORDS, text, start + len(word))
