"""The route for a table's properties, in which tools such as the HBase gateway keep their state."""

from asyncmr.coordinator.routes.routing import Call, Needs, Routes
from asyncmr.tables import api, catalogue

routes = Routes()


@routes.add("PATCH", "/v1/tables/{name}/properties", Needs("write", "table"))
async def change_table_properties(call: Call, body: api.ChangeProperties) -> api.TableInfo:
    """Set or remove some of a table's properties."""
    name = api.checked_name(call.request.match_info["name"])
    await call.change(lambda tx: catalogue.change_properties(tx, name, body.properties))
    return await call.coordinator.tables.info(name)
