"""Draws ratios of times as an SVG chart: a bar for each case, from 1, on a logarithmic axis."""

import math
from collections.abc import Mapping
from html import escape

WIDTH, ROW_HEIGHT = 720, 16
NAMES_END, LEFT, RIGHT, TOP = 160, 204, 672, 72  # the last three are the plot's edges
MOST_TICKS = 12

# The chart has its own background, so it is legible even if the page's theme is not the system's.
STYLE = """<style>
svg{font:12px sans-serif;fill:#1f2328}.page{fill:#fff}.grid{stroke:#d8dee4}.one{stroke:#1f2328}
.faster{fill:#2b7bd0}.slower{fill:#d9730d}.dots{stroke-dasharray:2}
@media(prefers-color-scheme:dark){
svg{fill:#e6edf3}.page{fill:#0d1117}.grid{stroke:#30363d}.one{stroke:#e6edf3}}
</style>"""


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(title: str, by_case: Mapping[str, float]) -> str:
    # The axis runs between powers of two, and covers 1/2 to 2 at least.
    low = math.floor(math.log2(min(0.5, *by_case.values())))
    high = math.ceil(math.log2(max(2, *by_case.values())))

    def x_of(ratio: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low))

    one, bottom = x_of(1), TOP + ROW_HEIGHT * len(by_case)
    size = f'width="{WIDTH}" height="{bottom + 28}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {bottom + 28}">',
        f"<title>{escape(title)}</title>",
        STYLE,
        f'<rect class="page" {size} rx="6"/>',
        f'<g font-size="14" font-weight="bold">{text(WIDTH / 2, 22, title, "middle")}</g>',
        text(one - 10, TOP - 26, "dfc is faster", "end"),
        text(one + 10, TOP - 26, "dfc is slower"),
    ]
    step = math.ceil((high - low) / MOST_TICKS)
    for power in range(low + -low % step, high + 1, step):
        x, label = x_of(2**power), f"1/{2**-power}" if power < 0 else str(2**power)
        lines.append(f'<path class="grid" d="M{x} {TOP}V{bottom}"/>')
        lines += [text(x, y, label, "middle") for y in (TOP - 6, bottom + 16)]
    for index, case in enumerate(sorted(by_case, key=lambda case: (by_case[case], case))):
        ratio, y = by_case[case], TOP + ROW_HEIGHT * index
        x = x_of(ratio)
        kind, offset, anchor = ("faster", -4, "end") if ratio < 1 else ("slower", 4, "start")
        lines += [
            text(NAMES_END, y + 12, case, "end"),
            f'<path class="grid dots" d="M{NAMES_END + 6} {y + 8}H{min(x, one) - 36}"/>',
            f'<path class="{kind}" d="M{one} {y + 2}H{x}v12H{one}z"/>',
            text(x + offset, y + 12, f"{ratio:.2f}", anchor),
        ]
    lines += [f'<path class="one" d="M{one} {TOP}V{bottom}"/>', "</svg>"]
    return "\n".join(lines) + "\n"
