"""Records a report in the layout of etcd's robustness tests, from a cluster that it starts on loopback.

Example: python record_etcd.py --bin etcd-env/bin --out archive --pauses
"""

import argparse
import base64
import http.client
import itertools
import json
import random
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workload import start_time

Json = dict[str, Any]

HOST = "127.0.0.1"
PREFIX, AFTER_PREFIX = "/keys/", "/keys0"
KEYS = [f"{PREFIX}{number}" for number in range(8)]
REQUEST_SECONDS = 0.5
# Longer than a request waits, so that a pause leaves writes whose outcome is not known.
PAUSE_SECONDS = 1.0
START_SECONDS = 60
# No lease may expire during a run, since the model has no expiry.
LEASE_SECONDS = 7200
COMPACTED = "mvcc: required revision has been compacted"


class RefusedError(Exception):
    """The server answered with an error."""


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode(text: str) -> str:
    return base64.b64decode(text).decode()


def post(port: int, path: str, body: Json) -> Json:
    """Sends one request to the JSON gateway of a member."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=REQUEST_SECONDS)) as connection:
        connection.request("POST", f"/v3/{path}", json.dumps(body))
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != http.client.OK:
        raise RefusedError(text)
    answer: Json = json.loads(text)
    return answer


@dataclass
class Member:
    port: int
    process: subprocess.Popen[bytes]


@contextmanager
def cluster(binary: Path, size: int) -> Iterator[list[Member]]:
    """Members that keep their data in a temporary directory, and listen on free ports of loopback alone."""
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(2 * size)]
        ports = [probe.getsockname()[1] for probe in probes]
    urls = [f"http://{HOST}:{port}" for port in ports]
    peers = ",".join(f"member-{number}={urls[size + number]}" for number in range(size))
    with tempfile.TemporaryDirectory() as data, ExitStack() as stack:
        members = []
        for number in range(size):
            options = {
                "name": f"member-{number}",
                "data-dir": f"{data}/{number}",
                "listen-client-urls": urls[number],
                "advertise-client-urls": urls[number],
                "listen-peer-urls": urls[size + number],
                "initial-advertise-peer-urls": urls[size + number],
                "initial-cluster": peers,
                "experimental-watch-progress-notify-interval": "200ms",
            }
            command = [str(binary), *(f"--{name}={value}" for name, value in options.items())]
            # etcd takes settings from variables too, so it gets none.
            process = stack.enter_context(subprocess.Popen(command, env={}, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            members.append(Member(ports[number], process))
        for member in members:
            wait_for(member)
        yield members


def wait_for(member: Member) -> None:
    deadline = time.monotonic() + START_SECONDS
    while member.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, RefusedError, http.client.HTTPException):
            post(member.port, "kv/range", {"key": encode(PREFIX)})
            return
        time.sleep(0.1)
    raise SystemExit("etcd did not start")


def state(item: Json) -> Json:
    """What a key holds, as a report has it. The gateway leaves out zeros, and gives numbers as text."""
    value = {"Value": decode(item["value"])}
    return {"Value": value, "ModRevision": int(item["mod_revision"]), "Version": int(item["version"])}


def page(answer: Json) -> Json:
    items = [{"Key": decode(item["key"]), **state(item)} for item in answer.get("kvs", [])]
    return {"KVs": items, "Count": int(answer.get("count", 0))}


def gateway_step(step: Json) -> Json:
    if put := step.get("Put"):
        value = encode(put["Value"]["Value"])
        return {"request_put": {"key": encode(put["Key"]), "value": value, "lease": put["LeaseID"]}}
    if delete := step.get("Delete"):
        return {"request_delete_range": {"key": encode(delete["Key"])}}
    return {"request_range": {"key": encode(step["Range"]["Start"])}}


def txn_result(answer: Json) -> Json:
    results = []
    for response in answer.get("responses", []):
        deleted = int(response.get("response_delete_range", {}).get("deleted", 0))
        results.append({**page(response.get("response_range", {})), "Deleted": deleted})
    return {"Txn": {"Failure": not answer.get("succeeded"), "Results": results}}


@dataclass
class Client:
    """Speaks to one member, and records what it asked and was told."""

    port: int
    serializable: bool
    streams: Iterator[int]
    stream: int = 0
    revision: int = 1
    lease: int = 0
    operations: list[Json] = field(default_factory=list)

    def call(self, request: Json, path: str, body: Json, result: Callable[[Json], Json]) -> Json:
        called = time.monotonic_ns()
        try:
            answer = post(self.port, path, body)
            self.revision = int(answer["header"]["revision"])
            output = {"Revision": self.revision, **result(answer)}
        except (OSError, RefusedError, http.client.HTTPException) as error:
            output = {"ClientError": COMPACTED} if COMPACTED in str(error) else {"Error": repr(error)}
        # etcd's own reports name every kind of request in each.
        request = {"Type": None, "LeaseGrant": None, **request}
        times = {"Call": called, "Output": output, "Return": time.monotonic_ns()}
        self.operations.append({"ClientId": self.stream, "Input": request, **times})
        if "Error" in output:
            self.stream = next(self.streams)
        return output

    def range(self, start: str, end: str = "", limit: int = 0, revision: int = 0) -> Json:
        request = {"Type": "range", "Range": {"Start": start, "End": end, "Limit": limit, "Revision": revision}}
        body = {"key": encode(start), "range_end": encode(end), "limit": limit, "revision": revision}
        body["serializable"] = self.serializable
        return self.call(request, "kv/range", body, lambda answer: {"Range": page(answer)})

    def txn(self, key: str, expected: int | None, step: Json) -> None:
        """Takes `step`, unless the key was last modified at another revision than `expected`."""
        otherwise = [] if expected is None else [{"Type": "range-operation", "Range": {"Start": key}}]
        conditions = [{"Key": key, "ExpectedRevision": expected} for _ in otherwise]
        txn = {"Conditions": conditions, "OperationsOnSuccess": [step], "OperationsOnFailure": otherwise}
        compare = [{"key": encode(key), "target": "MOD", "mod_revision": expected} for _ in otherwise]
        body = {"compare": compare, "success": [gateway_step(step)], "failure": list(map(gateway_step, otherwise))}
        self.call({"Type": "txn", "Txn": txn}, "kv/txn", body, txn_result)

    def grant_or_revoke(self, fresh: int) -> None:
        if self.lease:
            lease, self.lease = self.lease, 0
            request = {"Type": "leaseRevoke", "LeaseRevoke": {"LeaseID": lease}}
            self.call(request, "lease/revoke", {"ID": lease}, lambda _: {"LeaseRevoke": {}})
            return
        request = {"Type": "leaseGrant", "LeaseGrant": {"LeaseID": fresh}}
        output = self.call(request, "lease/grant", {"ID": fresh, "TTL": LEASE_SECONDS}, lambda _: {"LeaseGrant": {}})
        self.lease = 0 if "Error" in output else fresh

    def compact(self, revision: int) -> None:
        request = {"Type": "compact", "Compact": {"Revision": revision}}
        self.call(request, "kv/compaction", {"revision": revision}, lambda _: {"Compact": {}, "Revision": -1})

    def run(self, rng: random.Random, values: Iterator[int], count: int) -> None:
        while len(self.operations) < count:
            key, fresh, draw = rng.choice(KEYS), next(values), rng.randrange(100)
            lease = self.lease if rng.random() < 0.2 else 0
            put = {"Type": "put-operation", "Put": {"Key": key, "Value": {"Value": str(fresh)}, "LeaseID": lease}}
            delete = {"Type": "delete-operation", "Delete": {"Key": key}}
            if draw < 25:
                self.range(PREFIX, AFTER_PREFIX, limit=rng.choice([0, 3]))
            elif draw < 30:
                self.range(key, revision=max(1, self.revision - rng.randrange(20)))
            elif draw < 60:
                items = self.range(key).get("Range", {}).get("KVs")
                self.txn(key, items[0]["ModRevision"] if items else 0, rng.choice([put, put, delete]))
            elif draw < 92:
                self.txn(key, None, rng.choice([put, put, put, delete]))
            elif draw < 99:
                self.grant_or_revoke(fresh)
            else:
                self.compact(max(1, self.revision - rng.randrange(200)))


def watch_event(event: Json) -> Json:
    """An event as a report has it. Like Go, it leaves out `IsCreate` where that is false."""
    item, is_delete = event["kv"], event.get("type") == "DELETE"
    recorded: Json = {
        "Type": "delete-operation" if is_delete else "put-operation",
        "Key": decode(item["key"]),
        "Value": {"Value": decode(item.get("value", ""))},
        "Revision": int(item["mod_revision"]),
    }
    if not is_delete and item["create_revision"] == item["mod_revision"]:
        recorded["IsCreate"] = True
    if "prev_kv" in event:
        recorded["PrevValue"] = state(event["prev_kv"])
    return recorded


def watch(port: int, request: Json, responses: list[Json]) -> None:
    """Adds to `responses` what a watch gives, until its member stops."""
    end = AFTER_PREFIX if request["WithPrefix"] else ""
    create = {"key": encode(request["Key"]), "range_end": encode(end), "start_revision": request["Revision"]}
    body = {"create_request": {**create, "prev_kv": True, "progress_notify": True}}
    with closing(http.client.HTTPConnection(HOST, port)) as connection, suppress(OSError, http.client.HTTPException):
        connection.request("POST", "/v3/watch", json.dumps(body))
        for line in connection.getresponse():
            result = (json.loads(line) if line.endswith(b"\n") else {}).get("result", {})
            if "events" in result:
                responses.append({"Events": list(map(watch_event, result["events"])), "Time": time.monotonic_ns()})
            elif list(result) == ["header"]:
                revision = int(result["header"]["revision"])
                responses.append({"IsProgressNotify": True, "Revision": revision, "Time": time.monotonic_ns()})


def watch_requests() -> list[Json]:
    """What each member is asked: to watch every key from the start, and one key from whatever comes next."""
    options = {"WithProgressNotify": True, "WithPrevKV": True}
    return [
        {"Key": PREFIX, "Revision": 2, "WithPrefix": True, **options},
        {"Key": KEYS[0], "Revision": 0, "WithPrefix": False, **options},
    ]


def pause_members(members: list[Member], rng: random.Random, done: threading.Event) -> None:
    while not done.wait(PAUSE_SECONDS / 2):
        process = rng.choice(members).process
        process.send_signal(signal.SIGSTOP)
        done.wait(PAUSE_SECONDS)
        process.send_signal(signal.SIGCONT)


def record(args: argparse.Namespace) -> dict[str, list[Json]]:
    """The records of each file of a report."""
    streams, values = itertools.count(), itertools.count(1)
    watches: list[list[Json]] = [
        [{"Request": request, "Responses": []} for request in watch_requests()] for _ in range(args.members)
    ]
    done = threading.Event()
    with (
        ThreadPoolExecutor(args.clients + sum(map(len, watches)) + 1) as pool,
        cluster(args.bin / "etcd", args.members) as members,
    ):
        ports = itertools.islice(itertools.cycle(member.port for member in members), args.clients)
        clients = [Client(port, args.serializable, streams, next(streams)) for port in ports]
        # A report shows that the store began empty.
        clients[0].range(PREFIX, AFTER_PREFIX)
        helpers = [
            pool.submit(watch, member.port, own["Request"], own["Responses"])
            for member, of_member in zip(members, watches, strict=True)
            for own in of_member
        ]
        if args.pauses:
            helpers.append(pool.submit(pause_members, members, random.Random(args.seed), done))
        count = args.operations // args.clients
        try:
            list(pool.map(lambda own: own.run(random.Random(f"{args.seed} {own.stream}"), values, count), clients))
        finally:
            done.set()
    for helper in helpers:
        helper.result()
    files = {f"client-{number}/operations.json": own.operations for number, own in enumerate(clients)}
    for number, of_member in enumerate(watches, start=args.clients):
        files[f"client-{number}/watch.json"] = of_member
    return {**files, "traffic.json": [{}]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True, help="the directory that holds etcd")
    parser.add_argument("--out", type=Path, required=True, help="the archive to add a report to")
    parser.add_argument("--members", type=int, default=3)
    parser.add_argument("--clients", type=int, default=9)
    parser.add_argument("--operations", type=int, default=3000)
    parser.add_argument("--pauses", action="store_true", help="stop a member for a second now and then")
    parser.add_argument("--serializable", action="store_true", help="read without a quorum, which allows stale reads")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    version = subprocess.check_output([args.bin / "etcd", "--version"], text=True).split()[2]
    test = "serializable-reads" if args.serializable else "linearizable-reads"
    report = args.out / "etcd" / version / test / start_time()
    for name, records in record(args).items():
        (report / name).parent.mkdir(parents=True, exist_ok=True)
        (report / name).write_text("".join(json.dumps(own, indent=1) + "\n" for own in records))
    print(report)


if __name__ == "__main__":
    main()
