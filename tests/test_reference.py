"""The generated reference is whole and current."""

import inspect
import json

import pytest
from typer.main import get_command

from butfor._core.cli.app import build
from butfor._core.results.result import Frozen
from tests import reference

STALE = "run: python -m tests.reference"


def test_the_pages_are_those_of_the_code():
    written = {page.name: page.read_text("utf-8") for page in reference.DOCS.glob("reference/*")}
    pages = reference.pages()
    assert {name for name in written | pages if written.get(name) != pages.get(name)} == set(), (
        STALE
    )


def test_the_published_schemas_are_those_of_the_code():
    def described(schema):
        """The rest of a schema's layout changes with pydantic."""
        return {
            (name, key, field["description"])
            for name, part in {"": schema, **schema.get("$defs", {})}.items()
            for key, field in part.get("properties", {}).items()
        }

    for name, schema in reference.json_schemas().items():
        published = json.loads((reference.PUBLISHED / f"{name}.json").read_text())
        assert described(published) == described(schema), STALE


def section(page, title):
    return page.partition(f"# {title}\n")[2].partition("\n#")[0]


def test_every_flag_and_parameter_is_under_its_own_command():
    pages = reference.pages()
    for name, command in get_command(build()).commands.items():
        flags = [flag for own in command.params for flag in (*own.opts, *own.secondary_opts)]
        text = section(pages["cli.md"], name)
        assert [flag for flag in flags if flag.startswith("--") and flag not in text] == []
    for name, thing in reference.PUBLIC.items():
        assert (text := section(pages["api.md"], name)), name
        if inspect.isfunction(thing):
            assert [own for own in inspect.signature(thing).parameters if own not in text] == []


class HalfDescribed(Frozen):
    rows: int
    """How many."""
    flipped: int


def test_what_has_no_description_is_named():
    assert reference.describe_field(HalfDescribed, "rows") == "How many."
    with pytest.raises(reference.UndocumentedError, match=r"HalfDescribed\.flipped"):
        HalfDescribed.model_json_schema(schema_generator=reference.Described)

    def audit(model: object, novelty: int) -> None: ...

    with pytest.raises(reference.UndocumentedError, match="novelty"):
        list(reference.parameters(audit))
