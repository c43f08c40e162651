"""A large file through the S3 gateway, beside the REST routes: s3.py [REPEAT]"""

import os
import statistics
import subprocess
import sys
from collections import defaultdict

import boto3
import data
from contenders import ASYNCMR, TOKEN, cluster, fresh_folder, timed

CURL = "curl", "-fsS", "--noproxy", "*"


def trip(put, get):
    """The seconds that curl takes to upload the file, and to download it."""
    os.sync()
    upload_s, _ = timed([*CURL, "-T", data.path_of("gigabyte"), *put])
    os.sync()
    # Not to a file, since the time that curl takes to write one would hide the servers' share.
    download_s, _ = timed([*CURL, "-o", os.devnull, *get])
    with subprocess.Popen([*CURL, *get], stdout=subprocess.PIPE) as again:
        subprocess.run(["cmp", data.path_of("gigabyte")], stdin=again.stdout, check=True)
    return upload_s, download_s


def main(repeat):
    times = defaultdict(list)
    with fresh_folder() as folder, cluster(folder / "cluster") as client:
        command = [*ASYNCMR, "gateway", "s3", "--listen", "127.0.0.1:0", "--url", client.url]
        environment = os.environ | {"ASYNCMR_TOKEN": TOKEN}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as gateway:
            try:
                endpoint = gateway.stdout.readline().partition(" at ")[2].partition(",")[0]
                s3 = boto3.Session("admin", TOKEN).client("s3", endpoint_url=endpoint)
                s3.create_bucket(Bucket="bucket")
                rest = "-H", f"Authorization: Bearer {TOKEN}", f"{client.url}/v1/files/bucket/f"
                links = [
                    [s3.generate_presigned_url(operation, {"Bucket": "bucket", "Key": "f"})]
                    for operation in ("put_object", "get_object")
                ]
                for _ in range(repeat):
                    for name, requests in {"REST": (rest, rest), "S3": links}.items():
                        times[name].append(trip(*requests))
                        client.delete("/bucket/f", skip_trash=True)
            finally:
                gateway.terminate()
    print("| 1 GB | S3 gateway | REST | Speed |\n|---|---|---|---|")
    for index, way in enumerate(["Upload", "Download"]):
        ours, rest = (statistics.median(run[index] for run in times[n]) for n in ("S3", "REST"))
        print(f"| {way} | {ours:.3g} s | {rest:.3g} s | {rest / ours:.2f}× |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
