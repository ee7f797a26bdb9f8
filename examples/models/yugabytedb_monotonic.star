# YugabyteDB's Jepsen test `monotonic`. Some clients increment one register, and the others read it.
#
#   inc    -> None
#   read   -> 12
#
# No client may see the register go down. A read may lag behind the increments, as a read from a follower does.

def check(ops):
    found, last_read = [], {}
    for op in ops:
        if op.f != "read" or op.status != "ok" or op.output == None:
            continue
        earlier = last_read.get(op.client)
        if earlier and earlier.output > op.output:
            message = "Process %s read %d, and later %d." % (op.client, earlier.output, op.output)
            found.append(violation("monotonic-reads", [earlier, op], message))
        last_read[op.client] = op
    return found if last_read else unknown("no read completed, so nothing was checked")
