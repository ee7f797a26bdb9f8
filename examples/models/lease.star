# A lease with one holder. The input of each operation is the holder's name, and its output says whether it succeeded.

initial = None

def step(holder, op):
    if op.f == "acquire":
        succeeds, after = holder == None, op.input
    elif op.f == "release":
        succeeds, after = holder == op.input, None
    else:
        fail("unknown function", op.f)
    if not op.pending and op.output != succeeds:
        return []
    return [after if succeeds else holder]

def reads(op):
    return op.output == False
