"""The routes for named tokens and the audit log."""

from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from asyncmr.coordinator.routes.resources.common import NamesQuery
from asyncmr.coordinator.routes.routing import ADMIN_ONLY, Call, Routes
from asyncmr.coordinator.users import audit, token_store
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import api
from asyncmr.wire.users import User

routes = Routes()
_CANCELLING_S = 30.0


class AuditQuery(api.Request):
    user: str | None = None
    after: Annotated[int, Meta(ge=1, le=1 << 62)] | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


def _info(user: User) -> api.TokenInfo:
    return api.TokenInfo(user.name, user.role, list(user.paths), user.created, user.expires)


@routes.add("POST", "/v1/tokens", ADMIN_ONLY, 201)
async def create_token(call: Call, body: api.CreateToken) -> api.NewToken:
    """Make a named token. No other route shows the token itself."""
    new = token_store.new_user(body)
    call.deed.targets += [new.name, new.role, *new.paths]
    call.deed.targets += [f"expires={body.expires}"] if body.expires else []

    def create(tx: Transaction) -> str:
        token_store.create(tx, new)
        return msgspec.json.encode(new).decode()  # A retry must get the first try's nonce.

    user = msgspec.json.decode(await call.change(create), type=User)
    return api.NewToken(**asdict(_info(user)), token=call.coordinator.users.keyring.token_of(user))


@routes.add("GET", "/v1/tokens", ADMIN_ONLY)
async def list_tokens(call: Call, query: NamesQuery) -> api.TokenList:
    """List one page of the named tokens, by name."""
    found = [user for user in call.coordinator.users.keyring.users if user.name > query.after]
    following = found[query.limit - 1].name if len(found) > query.limit else None
    return api.TokenList(list(map(_info, found[: query.limit])), following)


@routes.add("DELETE", "/v1/tokens/{name}", ADMIN_ONLY)
async def revoke_token(call: Call) -> api.Dropped:
    """Revoke a token, and cancel its jobs."""
    call.deed.targets.append(name := call.request.match_info["name"])
    await call.change(lambda tx: token_store.revoke(tx, name))
    for job_id in call.coordinator.cancel_jobs_of_revoked_tokens():
        await call.coordinator.jobs.wait(job_id, _CANCELLING_S)
    return api.Dropped(name)


@routes.add("GET", "/v1/audit", ADMIN_ONLY)
async def read_audit_log(call: Call, query: AuditQuery) -> api.AuditPage:
    """Get one page of who changed or ran what, newest first."""
    database = call.coordinator.database
    await database.flush()
    return await database.read(audit.page, query.user, query.after, query.limit)
