"""Draws the ratios as bars on a logarithmic axis, so that a loss looks as large as the like win."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

from lakebench.measure import Peer, Result

FASTER, SLOWER, INK, FAINT, GRID = "#2166ac", "#d6600d", "#1f2328", "#59636e", "#dde1e6"
WIDTH, ROW, TOP = 960, 22, 76
PEER_X, AXIS_LEFT, AXIS_RIGHT, RATIO_X, VERDICT_X = 250, 440, 810, 865, 877


@dataclass
class Bar:
    title: str
    peer: str
    ratio: float
    target: float | None
    worst: float | None


class Canvas:
    def __init__(self, height: int) -> None:
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self.root.attrib |= {
            "viewBox": f"0 0 {WIDTH} {height}",
            "font-family": "sans-serif",
            "font-size": "12",
        }
        self.add("rect", width=WIDTH, height=height, fill="white")

    def add(self, tag: str, **attributes: str | float) -> ElementTree.Element:
        spelled = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for name, value in attributes.items()
        }
        return ElementTree.SubElement(self.root, tag, spelled)

    def text(self, x: float, y: float, text: str, fill: str = INK, **attributes: str | float) -> None:
        self.add("text", x=x, y=y + 4, fill=fill, **attributes).text = text

    def bar(self, start: float, end: float, y: float, fill: str) -> None:
        self.add("rect", x=min(start, end), y=y - 6, width=max(abs(end - start), 1), height=12, fill=fill)

    def target(self, x: float, y: float) -> None:
        self.add("line", x1=x, x2=x, y1=y - 9, y2=y + 9, stroke=INK, stroke_width=2)

    def worst(self, x: float, y: float) -> None:
        self.add("circle", cx=x, cy=y, r=3.5, fill="white", stroke=INK)


def draw(results: list[Result]) -> str:
    bars = [bar for result in results for bar in _bars(result)]
    marks = [math.log2(mark) for bar in bars for mark in (bar.ratio, bar.target, bar.worst) if mark]
    low, high = math.floor(min([-1, *marks])), math.ceil(max([1, *marks]))

    def x(ratio: float) -> float:
        return AXIS_LEFT + (math.log2(ratio) - low) / (high - low) * (AXIS_RIGHT - AXIS_LEFT)

    bottom = TOP + ROW * len(bars)
    canvas = Canvas(bottom + 12)
    _heading(canvas)
    for power in range(low, high + 1):
        at, label = x(2**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        canvas.add("line", x1=at, x2=at, y1=TOP, y2=bottom, stroke=GRID if power else FAINT)
        if high - low <= 12 or power % 2 == 0:
            canvas.text(at, TOP - 10, label, FAINT, text_anchor="middle", font_size=10)
    for index, bar in enumerate(bars):
        y, colour = TOP + ROW * (index + 0.5), FASTER if bar.ratio >= 1 else SLOWER
        if index == 0 or bars[index - 1].title != bar.title:
            canvas.add("line", x1=12, x2=WIDTH - 12, y1=y - ROW / 2, y2=y - ROW / 2, stroke=GRID)
            canvas.text(12, y, bar.title)
        canvas.text(PEER_X, y, bar.peer, FAINT)
        canvas.bar(x(1), x(bar.ratio), y, colour)
        canvas.text(RATIO_X, y, f"{bar.ratio:.2f}x", colour, text_anchor="end", font_weight="bold")
        if bar.worst:
            canvas.worst(x(bar.worst), y)
        if bar.target:
            canvas.target(x(bar.target), y)
            verdict, ink = ("met", FAINT) if bar.ratio >= bar.target else ("missed", SLOWER)
            canvas.text(VERDICT_X, y, verdict, ink)
    ElementTree.indent(canvas.root, space="")
    return ElementTree.tostring(canvas.root, encoding="unicode") + "\n"


def _bars(result: Result) -> list[Bar]:
    """Of the peers that share a target, only the fastest is drawn."""
    fastest = {peer.target: peer for peer in sorted(result.peers, key=result.ratio, reverse=True)}
    return [
        Bar(result.title, peer.name, result.ratio(peer), peer.target, _worst(result, peer))
        for peer in result.peers
        if peer is fastest[peer.target]
    ]


def _heading(canvas: Canvas) -> None:
    canvas.text(12, 18, "Lakewire's speed as a multiple of each peer's", font_size=15, font_weight="bold")
    canvas.bar(12, 30, 42, FASTER)
    canvas.text(36, 42, "faster")
    canvas.bar(92, 110, 42, SLOWER)
    canvas.text(116, 42, "slower")
    canvas.target(180, 42)
    canvas.text(188, 42, "target")
    canvas.worst(250, 42)
    canvas.text(260, 42, "worst single query")


def _worst(result: Result, peer: Peer) -> float | None:
    return next((ratio for ratio, _ in result.part_ratios(peer)), None)
