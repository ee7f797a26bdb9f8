# The built-in cas-register as a script: read, write v, cas [old, new].

initial = None

def step(value, op):
    if op.f == "read":
        return [value] if op.pending or op.output == value else []
    if op.f == "write":
        return [op.input]
    if op.f == "cas":
        old, new = op.input
        if op.output == False:
            return [value] if value != old else []
        return [new] if value == old else []
    fail("unknown function", op.f)

def reads(op):
    return op.f == "read"

def overwrites(op):
    return op.f == "write"
