# A key-value store in which every change takes the next revision of the whole store.
#
#   put     input: the value    output: the new revision
#   delete                      output: the new revision, or None if the key was absent
#   get                         output: [value, the revision of its put], or None

initial = {"revision": 0, "entries": {}}

def step(store, op):
    # `store` is a copy, so it may be changed.
    entries = store["entries"]
    if op.f == "get":
        result = entries.get(op.key)
    elif op.f == "put":
        store["revision"] += 1
        entries[op.key] = [op.input, store["revision"]]
        result = store["revision"]
    elif op.f == "delete":
        result = None
        if entries.pop(op.key, None):
            store["revision"] += 1
            result = store["revision"]
    else:
        fail("unknown function", op.f)
    return [store] if op.pending or op.output == result else []

def reads(op):
    return op.f == "get"

def partition(op):
    # The keys share the revision, so they cannot be checked apart.
    return None
