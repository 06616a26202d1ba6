"""The bar chart of milliseconds a round."""

from html import escape

from frameworks import FRAMEWORKS
from report import rounded

WIDTH, TOP, ROW, BARS_LEFT, LONGEST_BAR = 720, 68, 32, 250, 390
NOTES = {"sqlite": " (no framework)", "pydantic-ai": " (saves nothing)"}
# The chart has a background of its own, since a page's theme need not be the system's.
STYLE = """
  text { font: 14px system-ui, sans-serif; fill: #1f2328 }
  rect { fill: #8c959f }
  .page { fill: #ffffff }
  .note { fill: #59636e; font-size: 13px }
  .title, .kvist text { font-weight: 600 }
  .kvist rect { fill: #2da44e }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc }
    .page { fill: #0d1117 }
    .note { fill: #9198a1 }
  }
"""


def svg(round_ms: dict[str, float], rounds: int) -> str:
    height = TOP + ROW * len(round_ms) + 12
    title = "Milliseconds a round (less is better)"
    note = f"One agent, {rounds:,} rounds of an instant model reply and a 1 KB tool result"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{title}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="page" width="{WIDTH}" height="{height}" rx="8"/>',
        f'<text class="title" x="20" y="28">{title}</text>',
        f'<text class="note" x="20" y="48">{note}</text>',
    ]
    for row, name in enumerate(sorted(round_ms, key=round_ms.__getitem__)):
        y, length = TOP + ROW * row, LONGEST_BAR * round_ms[name] / max(round_ms.values())
        label = escape(FRAMEWORKS[name].label + NOTES.get(name, ""))
        lines += [
            f'<g class="{name}" transform="translate({BARS_LEFT} {y})">',
            f'  <text x="-12" y="15" text-anchor="end">{label}</text>',
            f'  <rect width="{length:.1f}" height="20" rx="2"/>',
            f'  <text x="{length + 8:.1f}" y="15">{rounded(round_ms[name])}</text>',
            "</g>",
        ]
    return "\n".join([*lines, "</svg>", ""])
