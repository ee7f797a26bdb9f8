# An object store with conditional writes, as in Amazon S3. The server gives each version of an object an ETag.
#
#   put     input: {"body": b}                        output: the new ETag
#           input: {"body": b, "if_match": etag}      output: the same, or False unless the object had that ETag
#           input: {"body": b, "if_none_match": "*"}  output: the same, or False if the object existed
#   get                                               output: {"body": b, "etag": etag}, or None
#   delete
#
# The state of a key is None, or its object as get returns it. After a put that timed out nobody knows the ETag, so
# the state has None for it until a get shows it.

initial = None

def condition_may_be(holds, stored, request):
    """Whether the put's condition can be true (or false) of the stored object."""
    if "if_none_match" in request:
        return holds == (stored == None)
    if "if_match" not in request:
        return holds
    if stored == None:
        return not holds
    return stored["etag"] == None or holds == (stored["etag"] == request["if_match"])

def put(stored, op):
    is_refused = op.output == False
    if not condition_may_be(not is_refused, stored, op.input):
        return []
    # The output of a pending put is None. If it was refused it changed nothing, which needs no outcome of its own.
    return [stored] if is_refused else [{"body": op.input["body"], "etag": op.output}]

def get(stored, op):
    if op.pending or op.output == stored:
        return [stored]
    if op.output != None and stored == {"body": op.output["body"], "etag": None}:
        return [op.output]
    return []

def step(stored, op):
    if op.f == "put":
        return put(stored, op)
    if op.f == "get":
        return get(stored, op)
    if op.f == "delete":
        return [None]
    fail("unknown function", op.f)
