# The Jepsen test `queue` of NATS JetStream. Clients publish distinct messages to one stream. At the end each thread
# reads the whole stream through a consumer of its own.
#
#   publish "3-17"
#   fetch          -> ["3-16", "3-17", ...], which is empty if nothing came
#   next-message   -> "3-17"
#
# Every acknowledged message must reach every reader, and nothing else may arrive that nobody tried to publish.
#
# A reader has missed a message if it got a later one of the same publisher, or if it fetched until nothing came. One
# that merely stopped early leaves the verdict unknown, where the suite counts the messages as lost.

def check(ops):
    attempts = set([op.input for op in ops if op.f == "publish"])
    published = {op.input: op for op in ops if op.f == "publish" and op.status == "ok"}
    threads = thread_count(ops)
    reads = {}
    for op in ops:
        if op.f in ("fetch", "next-message"):
            reads.setdefault(op.client % threads, []).append(op)
    if not reads:
        return unknown("nobody read the stream, so nothing was checked")
    readers = [summarise(own, published) for own in reads.values()]

    found = []
    for reader in readers:
        for message, op in reader["got"].items():
            if message not in attempts:
                found.append(violation("garbage-read", [op], "Nobody tried to publish %r." % (message,)))
    for message, publish in published.items():
        lacking = [reader for reader in readers if message not in reader["got"]]
        if lacking:
            found.append(explain_loss(message, publish, lacking, readers))
    return found

def thread_count(ops):
    """After a timeout, Jepsen gives a thread the process number that is higher by the number of threads."""
    first, last = {}, {}
    for op in ops:
        first.setdefault(op.client, op)
        last[op.client] = op

    def follows(client, count):
        return client - count in last and last[client - count].pending and last[client - count].call < first[client].call

    for count in range(1, max(first) + 1):
        if all([follows(client, count) for client in first if client >= count]):
            return count
    return max(first) + 1

def summarise(reads, published):
    got, newest = {}, {}
    for op in reads:
        if op.status != "ok":
            continue
        for message in (op.output or []) if op.f == "fetch" else [op.output]:
            got.setdefault(message, op)
            publish = published.get(message)
            if publish and publish.call >= newest.get(publish.client, publish).call:
                newest[publish.client] = publish

    # A fetch that timed out may have taken messages with it. Before the first answer there was no subscription yet.
    first_answer = min([op.call for op in reads if op.status == "ok"] or [None])
    last = reads[-1]
    return {
        "got": got,
        "newest": newest,
        "is_complete": first_answer != None and not [op for op in reads if op.pending and op.call > first_answer],
        "drained_by": last if last.f == "fetch" and last.status == "ok" and not last.output else None,
    }

def explain_loss(message, publish, lacking, readers):
    for reader in [reader for reader in lacking if reader["is_complete"]]:
        later, drain = reader["newest"].get(publish.client), reader["drained_by"]
        if later and later.call > publish.call:
            cited, sign = [later, reader["got"][later.input]], "got its publisher's later %r" % (later.input,)
        elif drain and drain.call > publish.ret:
            cited, sign = [drain], "fetched until nothing came"
        else:
            continue
        others = [other["got"][message] for other in readers if message in other["got"]]
        words = "Process %s never got the acknowledged message %r, though it %s." % (cited[-1].client, message, sign)
        if others:
            return violation("divergence", [publish, others[0]] + cited, words + " Process %s did." % others[0].client)
        return violation("lost-write", [publish] + cited, words + " Nor did anyone else.")
    return unknown("a reader stopped or timed out before it came to the message %r" % (message,))
