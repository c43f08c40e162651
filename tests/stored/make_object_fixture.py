"""Writes a cluster with S3 objects: PYTHONPATH=tests python THIS objects-N.tar.gz

Never replace one that has been released. The one upload that is left open is made never to expire.
"""

import sys

import apsw
from stored.make_fixture import FOR_EVER, archive

from support.s3 import Bucket, connect, start_gateway


def fill(cluster):
    cluster.start(*FOR_EVER, workers=1).client.mkdir("/bucket")
    bucket = Bucket(connect(start_gateway(cluster, cluster)), "bucket")
    bucket.put("object", b"data", ContentType="text/plain", Metadata={"by": "ann"})
    bucket.put("marker/")
    bucket.copy_object(Key="marker/copy", CopySource="bucket/object")
    upload = bucket.create_multipart_upload(Key="open", Metadata={"by": "bo"})["UploadId"]
    bucket.upload_part(Key="open", UploadId=upload, PartNumber=3, Body=b"part")
    for name in "s3", "coordinator", "w1":
        cluster.kill(name)
    sql = apsw.Connection(str(cluster.folder / "coordinator/metadata.sqlite"))
    sql.execute("UPDATE multipart_uploads SET last_used = 1e10")
    sql.close()


if __name__ == "__main__":
    archive(fill, sys.argv[1])
