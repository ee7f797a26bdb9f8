# CockroachDB's Jepsen tests `monotonic` and `monotonic-multitable`. Each `add` inserts a row with a higher value than
# any that it can see, and with the database's timestamp. The last `read` lists the rows in order of their timestamps.
#
#   add    -> {"val": 7, "sts": 1467..., "process": 2, ...}
#   read   -> [{"val": 0, ...}, {"val": 1, ...}, ...]
#
# The values must then rise too, none may be there twice, and each that was acknowledged must be there. Where the
# history has keys, each is a table of its own.

# The suite asks less of `monotonic-multitable` on a cluster without --linearizable: only the rows of one client need
# rise. Set this to False for those runs.
VALUES_RISE_ACROSS_CLIENTS = True

def check(ops):
    by_key = {}
    for op in ops:
        if op.status == "ok":
            by_key.setdefault(str(op.key), []).append(op)
    found = []
    for own in by_key.values():
        found += check_table(own)
    return found

def check_table(ops):
    reads = [op for op in ops if op.f == "read"]
    if not reads:
        return [unknown("no read completed, so nothing was checked")]
    read = reads[-1]
    adds = {op.output["val"]: op for op in ops if op.f == "add"}

    def cite(*rows):
        return [adds[row["val"]] for row in rows if row["val"] in adds] + [read]

    found, listed, latest, previous = [], set(), {}, None
    for row in read.output or []:
        client = None if VALUES_RISE_ACROSS_CLIENTS else row.get("process", row.get("proc"))
        earlier = latest.get(client)
        if row["val"] in listed:
            found.append(violation("duplicate", cite(row), "The value %d is in two rows." % row["val"]))
        elif earlier and earlier["val"] > row["val"]:
            message = "The value %d has a later timestamp than the higher value %d." % (row["val"], earlier["val"])
            found.append(violation("out-of-order", cite(earlier, row), message))
        if previous and previous["sts"] > row["sts"]:
            message = "The rows of %d and %d are not in order of their timestamps." % (previous["val"], row["val"])
            found.append(violation("unsorted-read", cite(previous, row), message))
        listed.add(row["val"])
        latest[client], previous = row, row

    for value, add in adds.items():
        if value in listed:
            continue
        if add.ret < read.call:
            found.append(violation("lost-write", [add, read], "The last read lacks the acknowledged value %d." % value))
        else:
            found.append(unknown("no read began after the add of line %d" % add.line))
    return found
