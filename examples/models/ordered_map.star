# A map with range scans. histsweep can check this one with no script; start from it if your store does more.
#
#   put     key, input: the value
#   get     key                       output: the value, or None
#   delete  key                       output: whether the key was there
#   scan    input: [lowest, highest]  output: a list of [key, value], in order of keys

initial = {}

def perform(rows, op):
    """Changes the rows as the operation does, and returns its result."""
    if op.f == "get":
        return rows.get(op.key)
    if op.f == "put":
        rows[op.key] = op.input
        return op.output
    if op.f == "delete":
        was_there = op.key in rows
        rows.pop(op.key, None)
        return was_there
    if op.f == "scan":
        lowest, highest = op.input
        return [[key, rows[key]] for key in sorted(rows) if lowest <= key and key <= highest]
    fail("unknown function", op.f)

def step(rows, op):
    result = perform(rows, op)
    return [rows] if op.pending or op.output == result else []

def reads(op):
    return op.f == "get" or op.f == "scan"

def partition(op):
    # A scan sees many keys, so they cannot be checked apart.
    return None
