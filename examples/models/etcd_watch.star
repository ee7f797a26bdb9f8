# The Jepsen test `watch` of etcd. Some clients write distinct values to one key. The others watch it for a while at a
# time, each going on from the revision at which it left off, and at the end they catch up with one another.
#
#   write 7
#   watch, final-watch   -> {"revision": 9, "log": [6, 7]}
#
# Every watcher must see the same values in the same order. The suite also fails a run in which a client saw revisions
# go back, but the client reports that as an error, which a rule is not given.

def check(ops):
    watchers = {}
    for op in ops:
        if op.f in ("watch", "final-watch") and op.status == "ok":
            watcher = watchers.setdefault(op.client, {"values": [], "seen_in": [], "revision": 0})
            log = op.output["log"] or []
            watcher["values"].extend(log)
            watcher["seen_in"].extend([op] * len(log))
            watcher["revision"] = max(watcher["revision"], op.output["revision"])
            watcher["last"] = op
    if len(watchers) < 2:
        return unknown("fewer than two clients completed a watch, so there is nothing to compare")

    longest = max(watchers.values(), key = lambda watcher: len(watcher["values"]))
    found = []
    for watcher in watchers.values():
        found += compare(longest, watcher)
    return found

def compare(longest, watcher):
    client, other = watcher["last"].client, longest["last"].client
    for place, (value, expected) in enumerate(zip(watcher["values"], longest["values"])):
        if value != expected:
            message = "After %d values in common, process %s saw %r next, and process %s saw %r." % (
                place, client, value, other, expected)
            return [violation("divergence", [longest["seen_in"][place], watcher["seen_in"][place]], message)]

    count = len(watcher["values"])
    if count == len(longest["values"]):
        return []
    if watcher["revision"] < longest["revision"]:
        return [unknown("process %s did not catch up with process %s" % (client, other))]
    message = "Process %s came to revision %d without the value %r, which process %s saw." % (
        client, watcher["revision"], longest["values"][count], other)
    return [violation("missed-event", [longest["seen_in"][count], watcher["last"]], message)]
