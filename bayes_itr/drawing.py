"""What all figures share."""

import base64
import io
import textwrap
import warnings
from html import escape
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

from bayes_itr.notebook import as_text

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
WIDE, HALF = 6.8, 3.4  # inches
# matplotlib takes each letter from the first font that has it, and its own has no Chinese, Japanese or Korean.
_FOR_OTHER_ALPHABETS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "PingFang SC", "Arial Unicode MS"}
STYLE: Any = {
    # Or a label with two dollar signs would be typeset as a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": ["sans-serif", *sorted(_FOR_OTHER_ALPHABETS.intersection(font_manager.get_font_names()))],
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "figure.labelsize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
}
THIN: Any = {"color": "black", "linewidth": 0.8}
DASHED: Any = THIN | {"linestyle": "--"}


class Captioned(Figure):
    """A figure with `alt`, which says what it shows, and a `caption`, which says how to read it."""

    def __init__(self, width: float, height: float, alt: str, caption: str) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self.alt, self.caption = alt, caption

    def key(self, marks: list[Any], names: list[str], **options: Any) -> None:
        """A legend above, in as many columns as fit. The figure grows to hold it."""
        longest = max(len(line) for name in names for line in name.splitlines())
        columns = max(1, min(len(names), int(self.get_figwidth() * 13.5 / (longest + 7))))
        # Rows of even length.
        columns = -(-len(names) // -(-len(names) // columns))
        lines = -(-len(names) // columns) * max(len(name.splitlines()) for name in names)
        self.set_figheight(self.get_figheight() + 0.18 * (lines - 1))
        self.legend(marks, names, loc="outside upper center", ncols=columns, columnspacing=1.2, **options)

    def html(self) -> str:
        """With its caption, as SVG whose text the browser draws, in whatever alphabet."""
        drawing = io.BytesIO()
        with mpl.rc_context(STYLE | {"svg.fonttype": "none", "svg.hashsalt": "bayes-itr"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
        image = f'<img src="{source}" alt="{escape(self.alt)}">'
        return f"<figure>{image}<figcaption>{escape(self.caption)}</figcaption></figure>"

    def _repr_html_(self) -> str:
        return as_text(self.html())


def arm_colour(arm: int, control: int) -> str:
    """From their positions. Control is grey."""
    return GREY if arm == control else COLOURS[(arm - (arm > control)) % len(COLOURS)]


def printable(text: object) -> str:
    """On one line, and without the control characters that an SVG file cannot hold."""
    return "".join(letter for letter in " ".join(str(text).split()) if letter.isprintable())


def short(text: object, width: int = 44, lines: int = 2) -> str:
    """Wrapped, and if need be without its middle."""
    room = width * lines
    while len(wrapped := textwrap.wrap(clipped(text, room), width)) > lines:
        room -= 1
    return "\n".join(wrapped)


def clipped(text: object, width: int = 28) -> str:
    """One line that keeps both ends, where names often differ."""
    line = printable(text)
    return line if len(line) <= width else f"{line[: width - 13]}…{line[-12:]}"
