"""An upload that the test feeds by hand, as curl would from a pipe: it cannot be sent again."""

import http.client
import json

from support.cluster import TOKEN


class SlowUpload:
    def __init__(self, cluster, target, headers=None, method="PUT", route="/v1/files"):
        self._connection = http.client.HTTPConnection(cluster.url.partition("//")[2], timeout=60)
        self._connection.putrequest(method, route + target)
        for name, value in (headers or {}).items():
            self._connection.putheader(name, value)
        self._connection.putheader("Authorization", f"Bearer {TOKEN}")
        self._connection.putheader("Transfer-Encoding", "chunked")
        self._connection.endheaders()

    def send(self, data):
        self._connection.send(b"%x\r\n%b\r\n" % (len(data), data))

    def finish(self):
        self.send(b"")
        response = self._connection.getresponse()
        return response.status, json.loads(response.read() or "null")

    def hang_up(self):
        self._connection.close()
