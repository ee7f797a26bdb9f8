# TiDB's Jepsen test `monotonic`, also called `inc`. Clients increment eight counters, and read them all together.
#
#   inc 3                 -> {3: 8}, or {} if the client did not read the counter
#   read {0: None, ...}   -> {0: 5, 1: -1, ...}
#
# Counters only grow, so an operation that saw a lower value of some counter came before one that saw a higher value.
# So did an operation that returned before the other was called. These orders must not form a cycle.

def check(ops):
    seen = [op for op in ops if op.status == "ok" and op.output]
    if not [op for op in seen if op.f == "read"]:
        return unknown("no read completed, so nothing was checked")

    # One cycle could hide another with a different signature, so the increments and the reads are also checked alone.
    found = {}
    for part in [seen, [op for op in seen if op.f != "read"], [op for op in seen if op.f == "read"]]:
        cycle = cycle_among(part)
        if cycle:
            found.setdefault(cycle[-1].f, cycle)
        elif not found:
            return []
    return [violation("nonmonotonic-read", cycle, explain(cycle)) for cycle in found.values()]

def cycle_among(seen):
    # Nodes are the operations, by their place in `seen`, and then links that stand between two groups of them.
    after = [[] for _ in seen]
    order_by_values(seen, after)
    order_by_time(seen, after)
    cycle = [seen[node] for node in find_cycle(after) if node < len(seen)]
    if not cycle:
        return []

    # A read is blamed where there is one, so that the signature is the same from run to run.
    last = max([place for place in range(len(cycle)) if cycle[place].f == "read"] or [0])
    return cycle[last + 1:] + cycle[:last + 1]

def explain(cycle):
    steps = [why_before(cycle[place - 1], cycle[place]) for place in range(len(cycle))]
    return "No order of the operations fits: %s." % "; ".join(steps)

def order_by_values(seen, after):
    observers = {}
    for node, op in enumerate(seen):
        for counter, value in op.output.items():
            observers.setdefault(counter, {}).setdefault(value, []).append(node)
    for by_value in observers.values():
        values = sorted(by_value)
        for lower, higher in zip(values, values[1:]):
            after.append(by_value[higher])
            for node in by_value[lower]:
                after[node].append(len(after) - 1)

def order_by_time(seen, after):
    calls = [(op.call, node, False) for node, op in enumerate(seen)]
    returns = [(op.ret, node, True) for node, op in enumerate(seen)]
    latest = None
    for _, node, is_return in sorted(calls + returns):
        if is_return:
            after.append([])
            after[node].append(len(after) - 1)
            if latest != None:
                after[latest].append(len(after) - 1)
            latest = len(after) - 1
        elif latest != None:
            after[latest].append(node)

def find_cycle(after):
    """The nodes of a short cycle, in order, or [] if there is none."""
    before = [[] for _ in after]
    for node, successors in enumerate(after):
        for successor in successors:
            before[successor].append(node)

    # Take away each node that has no predecessor left. A node that stays is on a cycle, or follows one.
    waiting = [len(predecessors) for predecessors in before]
    ready = [node for node in range(len(after)) if waiting[node] == 0]
    for _ in after:
        if not ready:
            break
        for successor in after[ready.pop()]:
            waiting[successor] -= 1
            if waiting[successor] == 0:
                ready.append(successor)
    left = [node for node in range(len(after)) if waiting[node] > 0]
    if not left:
        return []

    # Going back through those that stay comes round to a node of a cycle.
    start, passed = left[0], set()
    for _ in left:
        passed.add(start)
        start = [node for node in before[start] if waiting[node] > 0][0]
        if start in passed:
            break
    return shortest_way_back(start, after)

def shortest_way_back(start, after):
    came_from, queue = {}, [start]
    for place in range(len(after) + 1):
        if start in came_from:
            break
        for successor in after[queue[place]]:
            if successor not in came_from:
                came_from[successor] = queue[place]
                queue.append(successor)
    cycle = [start]
    for _ in came_from:
        if came_from[cycle[-1]] == start:
            break
        cycle.append(came_from[cycle[-1]])
    return reversed(cycle)

def why_before(first, second):
    for counter, value in first.output.items():
        if second.output.get(counter, value) > value:
            return "line %d saw counter %s at %d, and line %d at %d" % (
                first.line, counter, value, second.line, second.output[counter])
    return "line %d returned before the operation of line %d was called" % (first.line, second.line)
