# An append-only log whose entries are numbered from 1, such as a stream in NATS JetStream.
#
#   append  input: {"value": v}               output: the entry's number
#           input: {"value": v, "expect": n}  output: the same, or False unless the log had exactly n entries
#   last                                      output: [number, value], or None if the log is empty
#   read    input: [first number, count]      output: a list of [number, value]

initial = []

def entry(log, number):
    return [number, log[number - 1]]

def perform(log, op):
    """Changes the log as the operation does, and returns its result."""
    if op.f == "append":
        if "expect" in op.input and op.input["expect"] != len(log):
            return False
        log.append(op.input["value"])
        return len(log)
    if op.f == "last":
        return entry(log, len(log)) if log else None
    if op.f == "read":
        first = max(op.input[0], 1)
        end = min(op.input[0] + op.input[1], len(log) + 1)
        return [entry(log, number) for number in range(first, end)]
    fail("unknown function", op.f)

def step(log, op):
    result = perform(log, op)
    return [log] if op.pending or op.output == result else []

def reads(op):
    is_refused = op.output == False
    return op.f in ("last", "read") or is_refused
