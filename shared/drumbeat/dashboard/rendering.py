"""The templates. The style and the script go inside each page, so that a page is one request."""

import base64
import hashlib
from importlib.resources import files

import jinja2
from markupsafe import Markup

from drumbeat.dashboard import words
from drumbeat.options import MISFIRES, PRIORITIES, STATES
from drumbeat.wording import clipped, counted

_STYLE, _SCRIPT = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; img-src data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("drumbeat.dashboard"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(
    style=Markup(_STYLE), script=Markup(_SCRIPT), STATES=STATES, PRIORITIES=PRIORITIES, MISFIRES=MISFIRES
)
TEMPLATES.filters.update(
    as_json=words.as_json,
    between=words.between,
    brief=words.brief,
    clipped=clipped,
    clock_time=words.clock_time,
    counted=counted,
    duration=words.duration,
    number=words.number,
    relative=words.relative,
)
