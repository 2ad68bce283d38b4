"""Just enough SVG for the report and the page. Colours come from the style sheet."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

WIDTH, HEIGHT = 480, 300
LEFT, RIGHT, TOP, BOTTOM = 58, 20, 14, 44


@dataclass(frozen=True, slots=True)
class Axis:
    """With a `knee`, linear up to about there and logarithmic beyond, so that 0 has a place."""

    title: str
    start: float
    end: float
    ticks: Sequence[float]
    knee: float | None = None
    label: Callable[[float], str] = "{:,.10g}".format

    @classmethod
    def linear(cls, title: str, start: float, end: float) -> "Axis":
        step = round_step((end - start) / 6)
        ticks = range(math.ceil(start / step), math.floor(end / step) + 1)
        return cls(title, start, end, [tick * step for tick in ticks])

    @classmethod
    def logarithmic(cls, title: str, first_power: int, last_power: int) -> "Axis":
        ticks = [10.0**power for power in range(first_power, last_power + 1)]
        return cls(title, 0, ticks[-1], [0, *ticks], ticks[0] / 2)

    def share(self, value: float) -> float:
        if self.knee:
            return math.log1p(value / self.knee) / math.log1p(self.end / self.knee)
        return (value - self.start) / (self.end - self.start)


def round_step(at_least: float) -> float:
    power = 10.0 ** math.floor(math.log10(at_least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= at_least)


class Plot:
    def __init__(self, title: str, x: Axis, y: Axis, *, width: int = WIDTH) -> None:
        self._x, self._y, self._width = x, y, width
        self._parts = [
            f'<svg viewBox="0 0 {width} {HEIGHT}" role="img" aria-label="{escape(title)}">'
        ]
        for tick in x.ticks:
            self.line([(tick, y.start), (tick, y.end)], "grid")
            self._text(self._left(tick), HEIGHT - BOTTOM + 17, x.label(tick), "middle")
        for tick in y.ticks:
            self.line([(x.start, tick), (x.end, tick)], "grid")
            self._text(LEFT - 7, self._top(tick) + 4, y.label(tick), "end")
        self._text((LEFT + width - RIGHT) / 2, HEIGHT - 6, x.title, "middle")
        self._parts.append('<g transform="rotate(-90)">')
        self._text(-(TOP + HEIGHT - BOTTOM) / 2, 12, y.title, "middle")
        self._parts.append("</g>")

    def line(self, points: Iterable[tuple[float, float]], style: str) -> None:
        places = groupby(f"{self._left(x):.1f},{self._top(y):.1f}" for x, y in points)
        path = " ".join(place for place, _ in places)
        self._parts.append(f'<polyline class="{style}" points="{path}"/>')

    def dot(self, x: float, y: float, style: str, tip: str, radius: float = 3) -> None:
        self._parts.append(
            f'<circle class="{style}" cx="{self._left(x):.1f}" cy="{self._top(y):.1f}" '
            f'r="{radius}"><title>{escape(tip)}</title></circle>'
        )

    def bar(self, start: float, end: float, height: float, style: str, tip: str) -> None:
        left, top = self._left(start), self._top(height)
        self._parts.append(
            f'<rect class="{style}" x="{left:.1f}" y="{top:.1f}" '
            f'width="{self._left(end) - left - 1:.1f}" height="{self._top(0) - top:.1f}">'
            f"<title>{escape(tip)}</title></rect>"
        )

    def marker(self, x: float, text: str) -> None:
        self.line([(x, self._y.start), (x, self._y.end)], "marker")
        on_left = self._x.share(x) > 0.7
        left = self._left(x) + (-6 if on_left else 6)
        self._text(left, TOP + 14, text, "end" if on_left else "start")

    def svg(self) -> str:
        return "\n".join((*self._parts, "</svg>"))

    def _left(self, x: float) -> float:
        return LEFT + self._x.share(x) * (self._width - LEFT - RIGHT)

    def _top(self, y: float) -> float:
        return HEIGHT - BOTTOM - self._y.share(y) * (HEIGHT - TOP - BOTTOM)

    def _text(self, left: float, top: float, text: str, anchor: str) -> None:
        self._parts.append(
            f'<text x="{left:.1f}" y="{top:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
        )
