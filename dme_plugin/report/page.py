"""Fills the templates. Every value is escaped, and the page's policy lets only its own script run."""

import base64
import hashlib
from datetime import datetime
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..journal.stops import describe_stop
from .packing import clip
from .settings import label, model_name, without_places

FILE_NAME = "report.html"
RELOAD_SECONDS = 5
_SCRIPTS = "dom", "unpack", "view", "diff", "changes", "list", "sample", "scatter", "live", "page"


def render(template: str, *, next_in: float, **values: object) -> bytes:
    """`next_in` is the seconds until the page is written again, or 0."""
    page = _environment().get_template(template)
    timing = {"reload": RELOAD_SECONDS * bool(next_in), "next_in": round(next_in), "now": datetime.now().astimezone()}
    return page.render(timing | values).encode(errors="replace")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    folder = files(__package__) / "templates"
    style = (folder / "page.css").read_text("utf-8")
    script = '"use strict";\n' + "".join((folder / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "style-src-attr 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    environment.globals.update(style=Markup(style), script=Markup(script), policy=policy)
    environment.filters.update(clip=clip, count="{:,}".format, share=_share, number=_number, duration=_duration)
    environment.filters.update(
        dollars=_dollars, interval=_interval, model=model_name, label=label, stop=describe_stop, private=without_places
    )
    return environment


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _share(part: float, whole: float) -> str:
    if 0 < part < whole and not 0.01 <= part / whole <= 0.99:
        return "<1%" if 2 * part < whole else ">99%"
    return f"{part / whole:.0%}" if whole else "–"


def _number(value: float | None, digits: int = 10, sign: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:{sign},.0f}" if 10**digits <= abs(value) + 0.5 < 1e9 else f"{value + 0.0:{sign}.{digits}g}"


def _interval(limits: tuple[float, float] | None) -> str:
    return " to ".join(_number(limit, 6) for limit in limits) if limits else "–"


def _dollars(cost: float) -> str:
    return f"${cost:,.{2 if cost >= 1 else 4}f}" if cost else "–"


def _duration(seconds: float) -> str:
    if seconds < 0.005:
        return "<0.01 s"
    if seconds < 60:
        return f"{seconds:.{1 if seconds >= 1 else 2}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"
