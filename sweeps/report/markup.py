"""The pieces of HTML and SVG that the report is made of. Text is escaped here."""

from collections.abc import Iterable
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from sweeps.report.scales import Floats, Scale

# Shapes drawn around a point, as relative path commands.
DOT = "h0"
CROSS = "m-3 -3l6 6m0 -6l-6 6"
RING = "m-7 0a7 7 0 1 0 14 0a7 7 0 1 0 -14 0"
ARROW_UP = "m-3 2l3 -4l3 4"
ARROW_DOWN = "m-3 -2l3 4l3 -4"

_WIDTH, _HEIGHT = 380, 250  # so that on a phone the text is still 10 px
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 360, 28, 206
_GRAIN = 4  # marks that share a square this wide are drawn once, which bounds a chart's size


def section(title: str, caption: str, body: str) -> str:
    return f"<section><h2>{escape(title)}</h2><p>{escape(caption)}</p>{body}</section>\n"


def panels(charts: Iterable[str]) -> str:
    return f'<div class="panels">{"".join(charts)}</div>'


def cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def text_at(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(text)}</text>'


def svg(width: float, height: float, label: str, parts: Iterable[str], style: str = "") -> str:
    return (
        f'<svg viewBox="0 0 {width:.0f} {height:.0f}" style="--width:{width:.0f}px" '
        f'class="{style}" role="img" '
        f'aria-label="{escape(label)}">{"".join(parts)}</svg>'
    )


class Chart:
    """One panel with two axes. Its methods take values, not pixels."""

    def __init__(self, x: Scale, y: Scale, x_title: str, y_title: str) -> None:
        self._x, self._y = x, y
        self._label = f"{y_title} against {x_title}"
        self._parts = [
            text_at(8, 14, shortened(y_title, 36) + (" (log scale)" * y.log), "title start"),
            text_at((_LEFT + _RIGHT) / 2, _HEIGHT - 8, shortened(x_title, 40), "title"),
        ]
        for value, label in y.ticks():
            at = float(self._down(value))
            self._path("grid", f"M{_LEFT} {at:.0f}H{_RIGHT}")
            self._parts.append(text_at(_LEFT - 6, at + 4, label, "end"))
        for value, label in x.ticks():
            at = float(self._across(value))
            self._path("grid", f"M{at:.0f} {_TOP}V{_BOTTOM + 4}")
            self._parts.append(text_at(at, _BOTTOM + 17, label))

    def marks(self, x: ArrayLike, y: ArrayLike, style: str, shape: str = DOT) -> None:
        across, down = map(np.ravel, np.broadcast_arrays(self._across(x), self._down(y)))
        squares = (across / _GRAIN).astype(int) * _HEIGHT + (down / _GRAIN).astype(int)
        occupant = np.full(_WIDTH * _HEIGHT // _GRAIN, -1)
        occupant[squares] = np.arange(len(squares))
        kept = occupant[occupant >= 0]
        points = zip(across[kept].tolist(), down[kept].tolist(), strict=True)
        self._path(style, "".join([f"M{a:.0f} {d:.0f}{shape}" for a, d in points]))

    def line(self, x: ArrayLike, y: ArrayLike, style: str = "line", colour: str = "") -> None:
        self._path(style, f"M{self._points(x, y)}h0", colour and f"stroke:{colour}")

    def band(self, x: Floats, low: Floats, high: Floats, colour: str) -> None:
        outline = f"M{self._points(x, low)} {self._points(x[::-1], high[::-1])}z"
        self._path("band", outline, f"fill:{colour}")

    def level(self, y: float, label: str = "") -> None:
        """A dashed line across the chart, if `y` is on it."""
        if 0 < self._y.share(y) < 1:
            at = float(self._down(y))
            self._path("reference", f"M{_LEFT} {at:.0f}H{_RIGHT}")
            self._parts.append(text_at(_RIGHT, at + 14, label, "end"))

    def svg(self) -> str:
        return svg(_WIDTH, _HEIGHT, self._label, self._parts)

    def _across(self, x: ArrayLike) -> Floats:
        return _LEFT + self._x.share(x) * (_RIGHT - _LEFT)

    def _down(self, y: ArrayLike) -> Floats:
        return _BOTTOM - self._y.share(y) * (_BOTTOM - _TOP)

    def _points(self, x: ArrayLike, y: ArrayLike) -> str:
        points = zip(self._across(x).tolist(), self._down(y).tolist(), strict=True)
        return " ".join([f"{across:.1f},{down:.1f}" for across, down in points])

    def _path(self, style: str, commands: str, css: str = "") -> None:
        if commands:
            inline = css and f' style="{css}"'
            self._parts.append(f'<path class="{style}" d="{commands}"{inline}/>')
