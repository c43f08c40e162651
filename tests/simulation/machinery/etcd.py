"""Stands in for etcd's JSON gateway. What it has answered survives a crash, as with a quorum."""

import time
from base64 import b64decode, b64encode

from aiohttp import web as http


def _text(data):
    return b64encode(data).decode()


class Store:
    def __init__(self):
        self._items = {}  # The value, revision and lease of each key.
        self._leases = {}  # The length and end of each.
        self._revision = self._last_lease = 1

    def application(self):
        for lease in self._leases:  # As a new leader does.
            self._keepalive({"ID": lease})
        calls = {
            "kv/txn": self._transact,
            "kv/compaction": lambda body: {},
            "lease/grant": self._grant,
            "lease/keepalive": self._keepalive,
            "lease/revoke": self._revoke,
        }

        async def answer(request):
            body = await request.json()
            for lease in [n for n, (_, end) in self._leases.items() if end < time.monotonic()]:
                self._revoke({"ID": lease})
            try:
                return http.json_response(calls[request.match_info["call"]](body))
            except LookupError as error:
                return http.json_response({"message": str(error), "code": 5}, status=404)

        app = http.Application()
        app.router.add_post("/v3/{call:.*}", answer)
        return app

    def _grant(self, body):
        self._last_lease += 1
        self._leases[self._last_lease] = body["TTL"], time.monotonic() + body["TTL"]
        return {"ID": str(self._last_lease)}

    def _keepalive(self, body):
        if (lease := int(body["ID"])) not in self._leases:
            return {"result": {}}
        length_s = self._leases[lease][0]
        self._leases[lease] = length_s, time.monotonic() + length_s
        return {"result": {"TTL": str(length_s)}}

    def _revoke(self, body):
        self._leases.pop(lease := int(body["ID"]), None)
        self._items = {key: item for key, item in self._items.items() if item[2] != lease}
        self._revision += 1
        return {}

    def _holds(self, condition):
        value, revision, _ = self._items.get(b64decode(condition["key"]), (None, 0, 0))
        if condition["target"] == "MOD":
            return revision == int(condition["mod_revision"])
        return value == b64decode(condition["value"])

    def _transact(self, body):
        has_held = all(map(self._holds, body["compare"]))
        steps = [
            item for step in body["success" if has_held else "failure"] for item in step.items()
        ]
        if not {int(about.get("lease", 0)) for _, about in steps} <= {0, *self._leases}:
            raise LookupError("etcdserver: requested lease not found")
        self._revision += any(kind != "request_range" for kind, _ in steps)
        responses = [self._perform(*step) for step in steps]
        header = {"revision": str(self._revision)}
        return {"header": header, "succeeded": has_held, "responses": responses}

    def _perform(self, kind, about):
        key = b64decode(about["key"])
        if kind == "request_put":
            self._items[key] = b64decode(about["value"]), self._revision, int(about["lease"])
            return {}
        stop = b64decode(about["range_end"]) or key + b"\0"
        keys = sorted(each for each in self._items if key <= each < stop)
        if kind == "request_delete_range":
            for each in keys:
                del self._items[each]
            return {}
        found = [(each, *self._items[each][:2]) for each in keys[: about["limit"] or None]]
        listed = [{"key": _text(k), "value": _text(v), "mod_revision": str(n)} for k, v, n in found]
        return {"response_range": {"kvs": listed}}
