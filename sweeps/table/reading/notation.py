"""What the text of one cell means: no value, a number or a label."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

SHORT_CODE = 2  # up to this many letters, case may carry meaning: Na and NA, Aa and aa
SHOWN_PERCENT = "\N{FULLWIDTH PERCENT SIGN}"  # of a workbook's cell that holds 0.05 and shows 5%
ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
TRUTHS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "false", "f", "no", "n"), 0.0),
}
EXACT_BELOW = 2**53  # a float holds every whole number up to here
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
FRACTION = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}
_PLAIN_NUMBER = re.compile(r"([-+]?\d{1,99})(?:\.0*)?|[-+]?\d*\.\d+")
_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d{0,98}))(?:\.0*)?")
_VERSION = re.compile(r"\d+(\.\d+){2,}")
_QUANTITY = re.compile(
    r"(?P<sign>[^\w\s]{0,2}?) ?[-+]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?(?P<unit>(?!-\w)\D{0,8})"
)
_MARKED = re.compile(  # a currency's code counts only beside cents: APT 12 is no amount
    r"(?P<minus>-?)(?P<before>[$€£¥₹]|[A-Z]{3}(?= .*[.,]\d\d$))?\s?"
    r"(?P<digits>[-+]?\d[\d.,'\s]*?)\s?(?P<after>[%\uff05$€£¥₹]|(?<=[.,]\d\d\s)[A-Z]{3})?"
)


@dataclass(frozen=True)
class Notation:
    """How one table writes its values."""

    missing: tuple[str, ...] = ()
    decimal: str = "."
    thousands: bool = False  # whether digits may be grouped
    settled: bool = False  # whether the user or some cell vouches for the decimal mark
    date_order: str | None = None
    first_year: int | None = None

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        """The markers of missing values that are numbers, such as -999."""
        values = (Notation().number(marker) for marker in self.missing)
        return tuple(value for value in values if value is not None)

    @cached_property
    def _markers(self) -> frozenset[str]:
        return frozenset(_marker_key(marker) for marker in ("", *ERRORS, *self.missing))

    def is_missing(self, text: str) -> bool:
        if self.missing_numbers and self.number(text) in self.missing_numbers:
            return True
        return _marker_key(text.strip()) in self._markers

    def number(self, text: str) -> float | None:
        """The finite number that `text` spells, or None."""
        if self.thousands and _THOUSANDS[self.decimal].fullmatch(text.strip()):
            text = re.sub(rf"[^-\d{self.decimal}]", "", text)
        if self.decimal == ",":
            if "." in text:
                return None
            text = text.replace(",", ".")
        try:
            value = float(text.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return None
        return value if math.isfinite(value) and "_" not in text else None

    def shown_by(self, texts: Iterable[str]) -> Notation:
        """With the decimal mark that more `texts` prove, if unsettled. 1,234 proves none."""
        cells = (text for text in map(str.strip, texts) if not MAYBE_THOUSANDS.fullmatch(text))
        marks = Counter(match[1] for match in map(FRACTION.fullmatch, cells) if match)
        if self.settled or not marks:
            return self
        return replace(self, decimal="," if marks[","] > marks["."] else ".", settled=True)

    def grouped_as(self, texts: Iterable[str]) -> Notation:
        """With thousands, if one of `texts` can only be read so: 1,234.5 or 1.234.567."""
        for text in () if self.thousands else map(str.strip, texts):
            for mark in (self.decimal, *_THOUSANDS):
                if _THOUSANDS[mark].fullmatch(text) and not MAYBE_THOUSANDS.fullmatch(text):
                    return replace(self, decimal=mark, thousands=True)
        return self


def _marker_key(text: str) -> str:
    return text if len(text) <= SHORT_CODE else text.lower()


def resembles_number(text: str, *, units: bool = False) -> bool:
    """Whether `text` is a number in some notation, or with `units` one such as 39.1 mm or $5."""
    text = text.strip()
    if _VERSION.fullmatch(text) and not _THOUSANDS[","].fullmatch(text):
        return False
    match = _QUANTITY.fullmatch(text)
    return match is not None and (units or not (match["sign"] or match["unit"]))


def unmarked(text: str) -> tuple[str, str]:
    """Split an amount such as $5.00 or 15% into its mark and its number. Other text has no mark."""
    match = _MARKED.fullmatch(text.strip())
    mark = (match["before"] or "") + (match["after"] or "") if match else ""
    return (mark, match["minus"] + match["digits"]) if match and mark else ("", text)


def number_label(value: float) -> str:
    """The shortest spelling of a number, with no point if it is whole."""
    return str(int(value)) if value % 1 == 0 else repr(value)


def label_number(label: str) -> float | None:
    """The number that `number_label` spells as `label`, if there is one."""
    value = Notation().number(label)
    return value if value is not None and number_label(value) == label else None


def tidy(text: str) -> str:
    """`text` with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def spelling(text: str) -> str:
    """How a label is shown: tidy, and 2 for 2.0. Codes such as 007 and 3.10 keep their zeros."""
    text = tidy(text)
    return str(int(match[1])) if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def label_key(text: str, match_case: bool = False, exact: bool = False) -> str:
    """What all spellings of one label share, whatever their spaces, case or final period.

    Unless it is `exact`, the zeros of 007 and 3.10 don't count, as other programs drop them.
    """
    text = tidy(unicodedata.normalize("NFKC", text))
    text = (spelling if exact else _plain)(text.removesuffix(".") or text)
    return text if match_case else text.casefold()


def _plain(text: str) -> str:
    if match := _PLAIN_NUMBER.fullmatch(text):
        return str(int(match[1])) if match[1] else number_label(float(text))
    return text
