initial = None

def partition(op):
    return op.input[0]

def step(state, op):
    if op.f == "store":
        return [op.input[1]]
    return [state] if op.pending or op.output == state else []
