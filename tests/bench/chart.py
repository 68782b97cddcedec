"""A bar chart of ratios on a logarithmic scale, as SVG. Bars start at 1, so a loss points to the left."""

import math
from xml.sax.saxutils import escape

WIDTH, LEFT, RIGHT, TOP, LINE = 860, 310, 130, 58, 22
TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def _colour(ratio):
    return "#1a7f5a" if ratio >= 2 else "#b7791f" if ratio >= 1 else "#c53030"


def draw(bars):
    """`bars` are (title, {"value": ratio, "peer": name})."""
    values = [1, 2, *(ratio["value"] for _, ratio in bars)]
    low, high = min(values), max(values)
    height = TOP + LINE * len(bars) + 12

    def x(value):
        return round(LEFT + (WIDTH - LEFT - RIGHT) * math.log(value / low) / math.log(high / low), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">Reprise\'s rate over that of the best peer in the row</text>',
    ]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        stroke = "#57606a" if tick == 1 else "#d8dee4"
        parts.append(f'<path d="M{x(tick)} {TOP - 6}V{height - 8}" stroke="{stroke}"/>')
        parts.append(f'<text x="{x(tick)}" y="{TOP - 12}" text-anchor="middle">{tick:g}×</text>')
    for index, (title, ratio) in enumerate(bars):
        y = TOP + LINE * index
        start, end = sorted([x(1), x(ratio["value"])])
        colour = _colour(ratio["value"])
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 13}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{start}" y="{y + 1}" width="{end - start:.1f}" height="15" fill="{colour}"/>',
            f'<text x="{end + 6}" y="{y + 13}">{ratio["value"]:.1f}× {ratio["peer"]}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
