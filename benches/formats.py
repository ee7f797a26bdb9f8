"""Writes a generated history in the formats that histsweep only reads."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Operation:
    process: int
    f: str
    # As it completed.
    value: Any
    is_ok: bool
    call: int
    ret: int


def pair(events: list[dict[str, Any]]) -> list[Operation]:
    calls, operations = {}, []
    for position, event in enumerate(events):
        if event.get("type") == "invoke":
            calls[event["process"]] = position
        elif "type" in event:
            process, is_ok = event["process"], event["type"] == "ok"
            operations.append(Operation(process, event["f"], event["value"], is_ok, calls.pop(process), position))
    return sorted(operations, key=lambda op: op.call)


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def jepsen_text(operations: list[Operation]) -> str:
    events = []
    for op in operations:
        value = compact(op.value).replace(",", " ").replace("null", "nil")
        events.append((op.call, f"{op.process}\t:invoke\t:{op.f}\t{'nil' if op.f == 'read' else value}\n"))
        events.append((op.ret, f"{op.process}\t:{'ok' if op.is_ok else 'fail'}\t:{op.f}\t{value}\n"))
    return "".join(line for _, line in sorted(events))


def json_table(operations: list[Operation]) -> str:
    lines = []
    for op in operations:
        times, status = {"call": op.call, "return": op.ret}, "ok" if op.is_ok else "fail"
        lines.append(compact({"client": op.process, **times, "status": status, "f": op.f, "value": op.value}) + "\n")
    return "".join(lines)


def lincheck(operations: list[Operation]) -> str:
    """Its register starts as 0."""
    lines = []
    for op in (op for op in operations if op.is_ok):
        kind: dict[str, object] = {"tag": op.f.title()}
        result: dict[str, object] = {"tag": "Ok"}
        if op.f == "read":
            result = {"tag": "Value", "value": op.value or 0}
        elif op.f == "write":
            kind["value"] = op.value
        else:
            kind["expected"], kind["new"] = op.value
            result = {"tag": "Bool", "value": True}
        lines.append(compact({"process": op.process, "start": op.call, "end": op.ret, "kind": kind, "result": result}))
    return "\n".join(lines) + "\n"


def historycheck(operations: list[Operation]) -> str:
    lines = []
    for op in (op for op in operations if op.is_ok):
        fields: dict[str, object] = {"type": op.f}
        if op.f == "write":
            fields["value"] = op.value
        elif op.f == "cas":
            fields["expected"], fields["value"] = op.value
        names = {"id": f"op{op.call}", "client": f"c{op.process}"}
        output = {"read": op.value, "write": "ok", "cas": True}[op.f]
        lines.append(compact({**names, "call": op.call, "return": op.ret, "input": fields, "output": output}))
    return '{"model":"register","initial":null,"operations":[\n' + ",\n".join(lines) + "\n]}\n"


def plume(operations: list[Operation]) -> str:
    committed = (op for op in operations if op.is_ok)
    steps = ((op, *step) for op in committed for step in op.value)
    return "".join(f"{f}({key},{value or 0},{op.process},{op.call})\n" for op, f, key, value in steps)


def txn_v1(operations: list[Operation]) -> str:
    lines, initial = [], {}
    for op in (op for op in operations if op.is_ok):
        steps = []
        for f, key, value in op.value:
            initial[f"k{key}"] = "v0"
            steps.append({"type": "read" if f == "r" else "write", "key": f"k{key}", "version": f"v{value or 0}"})
        lines.append(
            compact({"id": f"t{op.call}", "status": "committed", "ops": steps, "start": op.call, "end": op.ret})
        )
    head = f'{{"model":"strict-serializable","initial":{compact(initial)},"transactions":[\n'
    return head + ",\n".join(lines) + "\n]}\n"


Writer = Callable[[list[Operation]], str]
OF_REGISTERS: dict[str, Writer] = {
    "jepsen-text": jepsen_text,
    "table-json": json_table,
    "lincheck": lincheck,
    "historycheck": historycheck,
}
OF_TRANSACTIONS: dict[str, Writer] = {"plume": plume, "txn-v1": txn_v1}
