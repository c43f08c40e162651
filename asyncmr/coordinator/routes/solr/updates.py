"""Turns the body of Solr's `update`, in JSON or XML, into changes."""

from typing import Any
from xml.etree import ElementTree

from asyncmr.base import stored_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.search import documents
from asyncmr.search.api import ID, Search
from asyncmr.search.documents import Change
from asyncmr.search.fields import Fields

# Changes to make, a search for what to delete, or None for a commit.
Command = list[Change] | Search | None
_ATOMIC = "atomic updates and nested documents are not supported; send the whole document"


def commands_of(body: bytes, fields: Fields) -> list[Command]:
    if body.lstrip().startswith(b"<"):
        return _of_xml(body, fields)
    given = stored_values.from_json(body) if body.strip() else []
    if isinstance(given, list):
        return [[_added(document, fields) for document in given]]
    # JSON parsers keep only the last of the commands that share a name, as Solr's may.
    raise InvalidRequest("the JSON of an update is a list of documents; send other commands as XML")


def _added(document: Any, fields: Fields) -> Change:
    """Solr takes any value as text, and text as any value."""
    if not isinstance(document, dict):
        return documents.with_own_id(document)
    if "_version_" in document:
        raise InvalidRequest("_version_ is not supported")
    typed = {}
    for name, given in document.items():
        items = given if isinstance(given, list) else [given]
        if any(isinstance(item, dict) for item in items):
            raise InvalidRequest(_ATOMIC)
        if field := fields.by_name.get(name):
            items = [
                field.parsed(v if isinstance(v, str) else stored_values.to_json(v).decode())
                if isinstance(v, str | int | float)
                else v
                for v in items
            ]
        typed[name] = items if isinstance(given, list) else items[0]
    return documents.with_own_id(typed)


def _of_xml(body: bytes, fields: Fields) -> list[Command]:
    if b"<!DOCTYPE" in body or b"\0" in body:
        raise InvalidRequest("the XML of an update is UTF-8, and has no DOCTYPE")
    try:
        root = ElementTree.fromstring(body)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InvalidRequest(f"bad XML: {error}") from None
    commands: list[Command] = []
    for element in root if root.tag == "update" else [root]:
        if element.tag == "add" and element.get("overwrite", "true") == "true":
            commands.append([_added(_document(each), fields) for each in element])
        elif element.tag == "delete" and all(each.tag in (ID, "query") for each in element):
            commands.append([(documents.checked_id(e.text), None) for e in element.findall(ID)])
            commands += [
                Search(query=each.text or "", timeout=60) for each in element.findall("query")
            ]
        elif element.tag in ("commit", "optimize"):
            commands.append(None)
        else:
            raise InvalidRequest(f"this use of <{element.tag:.80}> is not supported")
    return commands


def _document(element: ElementTree.Element) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    for field in element:
        if field.tag != "field" or "update" in field.attrib:
            raise InvalidRequest(_ATOMIC)
        values.setdefault(field.get("name", ""), []).append(field.text or "")
    return {name: found if len(found) > 1 else found[0] for name, found in values.items()}
