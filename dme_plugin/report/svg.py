"""Turns matplotlib figures into SVG that can stand inside the page."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from cycler import cycler
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

BLUE, ORANGE, GREEN, PURPLE, RED, GREY = "#2563a8", "#c8701a", "#2e8564", "#8158b0", "#bd4b47", "#8b95a1"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dme",
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "font.size": 9.5,
    "figure.figsize": (5.2, 3.9),
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": cycler(
        color=[BLUE, ORANGE, GREEN, PURPLE, RED, "#3a9db3", "#a08a2c", GREY, "#c2639d", "#7a5646"]
    ),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9c0c9",
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "xtick.color": "#b9c0c9",
    "ytick.color": "#b9c0c9",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], "#4a5563"),
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Make and render figures inside this. The user's own matplotlib settings neither apply nor change."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        yield


def inline_svg(figure: Figure) -> Markup:
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        # These formatters write mathtext, which is off.
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", dpi=200, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # matplotlib escapes "<" in text, so these patterns meet only its own tags.
    svg = buffer.getvalue()
    svg = re.sub(r"<style\b.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    svg = re.sub(r'<a xlink:href="(#sample--?\d+)"[^>]*>|<a [^>]*>', _link, svg)
    return Markup(re.sub(r"\n +<", "<", svg))


def _link(match: re.Match[str]) -> str:
    return f'<a href="{match[1]}" tabindex="-1">' if match[1] else "<a>"
