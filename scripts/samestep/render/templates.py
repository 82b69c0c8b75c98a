"""Fills the report's templates. One in the working folder wins over the packaged one."""

import traceback

import jinja2
from markupsafe import Markup

from samestep import paths
from samestep.errors import UserError
from samestep.render import markdown, text
from samestep.schema import read_text


def _source(name: str) -> tuple[str, str, None]:
    for folder in (paths.REPORTS / "templates", paths.TEMPLATES):
        if (path := folder / name).is_file():
            return read_text(path), str(path), None
    raise jinja2.TemplateNotFound(name, f"there is no template {name!r}")


def _environment(html: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=html,
        finalize=None if html else markdown.escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"table": markdown.table, "code": markdown.code, "number": text.number}
    environment.filters |= {"listed": text.listed}
    environment.filters |= {"with_spread": text.with_spread, "plural": text.plural, "title_of": text.title}
    environment.globals["verbatim"] = lambda name: Markup(_source(name)[0])
    return environment


def fill(template: str, **context: object) -> str:
    """Renders a template. A mistake in one of the working folder's is named with its line."""
    try:
        return _environment(html=template.endswith(".html.j2")).get_template(template).render(**context)
    except Exception as error:
        own_folder = f"{paths.REPORTS / 'templates'}/"
        frames = [x for x in traceback.extract_tb(error.__traceback__) if x.filename.startswith(own_folder)]
        if not frames or isinstance(error, UserError):
            raise
        cause = error.message if isinstance(error, jinja2.TemplateError) else error
        raise UserError(f"{frames[-1].filename}, line {frames[-1].lineno}: {cause}") from None
