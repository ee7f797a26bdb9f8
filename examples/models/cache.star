# A cache entry that may be evicted as soon as it is stored, which makes the model not deterministic.
# A get may miss, but never returns an old value, and an entry does not come back.

initial = None

def step(value, op):
    if op.f == "put":
        return [op.input, None]
    if op.f == "get":
        return [value] if op.pending or op.output == value else []
    fail("unknown function", op.f)

def reads(op):
    return op.f == "get"
