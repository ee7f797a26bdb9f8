"""Small archives whose every answer is known."""

import json

HOSTILE = "<script>alert(1)<!-- \"'&amp; | `*[a](javascript:b)_ ]]> #%3f?\\ www.example.org"
HOSTILE_VALUE = "</script><img src=x onerror=alert(1)>" + HOSTILE


def event(kind, process, f, value=None):
    return {"type": kind, "process": process, "f": f, "value": value}


def operation(process, f, value):
    return [event("invoke", process, f, None if f == "read" else value), event("ok", process, f, value)]


def register(stale, rounds=6, last=-1, fault="start-partition"):
    """Writes and reads in turn. During a fault, the last read misses the last write if `stale`."""
    events = []
    for value in range(1, rounds + 1):
        events += operation(value % 5, "write", value) + operation(5 + value % 3, "read", value)
    events.append(event("info", "nemesis", fault))
    return events + operation(0, "write", last) + operation(5, "read", rounds if stale else last)


def write_skew(key):
    first, second = [["r", key, None], ["append", 2, 1]], [["r", 2, None], ["append", key, 1]]
    return [event(kind, *call) for kind in ("invoke", "ok") for call in ((0, "txn", first), (1, "txn", second))]


def save(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def sweep(run, home, pipeline=""):
    """Sweeps `home/archive`, laid out as database/version/test/start, into `home/results`."""
    label = "label = ['(?<database>[^/]+)/(?<version>[^/]+)/(?<test>[^/]+)/[^/]+/history']\n"
    (home / "pipeline.toml").write_text(label + pipeline)
    run("sweep", home / "archive", "--pipeline", home / "pipeline.toml", "--out", home / "results")
    return home / "results"


def troubled(run, home):
    """Ten runs with every outcome: 3.10 has stale reads that 3.9 had not."""

    def add(version, test, day, events):
        return save(home / f"archive/store/{version}/{test}/202601{day:02}T120000.000Z/history.jsonl", events)

    add("3.9", "register", 1, register(stale=False))
    add("3.9", "register", 2, register(stale=False, rounds=1))
    add("3.9", "seeded", 2, register(stale=True))
    add("3.10", "register", 3, register(stale=False))
    add("3.10", "register", 4, register(stale=True))
    disputed = add("3.10", "register", 5, register(stale=True, fault="pause"))
    disputed.with_name("results.edn").write_text("{:linear {:valid? true}, :valid? true}")
    add("3.10", "register", 6, [event("invoke", 0, "write", 1)])
    add("3.10", "register", 7, register(stale=False) + [event("ok", 9, "read", 1)])
    add("3.10", "seeded", 7, register(stale=False))
    add("3.10", "skew", 7, write_skew(1))
    stated = '[[rule]]\nmatch = "**/register/**"\nlevel = "linearizable"\n'
    return sweep(run, home, stated + '[[rule]]\nmatch = "**/seeded/**"\nexpect = "violation"\n')


def hostile(run, home):
    """A regression whose labels, paths, values and faults are all markup."""
    for version, stale in (("1", False), ("2", True)):
        events = register(stale, last=HOSTILE_VALUE, fault=HOSTILE_VALUE)
        save(home / "archive" / HOSTILE / (version + HOSTILE) / HOSTILE / "run/history.jsonl", events)
    return sweep(run, home)
