"""`asyncmr search`, which searches an index."""

from typing import Annotated, Literal

from msgspec.structs import asdict
from typer import Argument, Option

from asyncmr.cli.common import TokenFile, Url, connect, say
from asyncmr.cli.values import Name, print_value
from asyncmr.search.api import EVERYTHING, as_json_object, facet_text

_SHOWN_VALUES = 10


def search(
    name: Name,
    query: Annotated[str, Argument(metavar="QUERY", help="In Lucene's syntax.")] = EVERYTHING,
    syntax: Annotated[
        Literal["lucene", "plain"], Option(help="With plain, any text is taken as words.")
    ] = "lucene",
    operator: Annotated[Literal["OR", "AND"], Option(help="What stands between terms.")] = "OR",
    fields: Annotated[
        list[str] | None, Option("--field", help="Search this field, such as title^2. Repeatable.")
    ] = None,
    filter_: Annotated[
        list[str] | None, Option("--filter", help="A query that hits must match too. Repeatable.")
    ] = None,
    sort: Annotated[str | None, Option(help='Such as "year desc, title".')] = None,
    offset: Annotated[int, Option(help="How many hits to skip.")] = 0,
    limit: Annotated[int, Option(help="The most hits to print.")] = 10,
    facets: Annotated[
        list[str] | None, Option("--facet", help="Count the hits by this field. Repeatable.")
    ] = None,
    highlight: Annotated[
        list[str] | None, Option(help="Show the matches in this field. Repeatable.")
    ] = None,
    timeout: Annotated[float, Option(metavar="S", help="Stop the search after this long.")] = 10,
    as_json: Annotated[
        bool, Option("--json", help="Print the whole answer as one object.")
    ] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Print the hits as JSON Lines of {"id", "score", "fields", "highlights"}."""
    with connect(url, token_file) as client:
        found = client.index(name).search(
            query,
            syntax=syntax,
            operator=operator,
            fields=fields or None,
            filter=filter_,
            sort=sort,
            offset=offset,
            limit=limit,
            facets=facets,
            highlight=highlight,
            timeout=timeout,
        )
    if as_json:
        print_value(as_json_object(found))
        return
    for hit in found.hits:
        print_value(asdict(hit))
    say(f"total: {found.total:,}")
    for field, counts in found.facets.items():
        shown = [f"{facet_text(value)} ({count:,})" for value, count in counts.items()]
        say(f"{field}: {', '.join(shown[:_SHOWN_VALUES] + ['...'] * (len(shown) > _SHOWN_VALUES))}")
