"""Small applications on the table `item (k, v)`. Each function runs the statements of one transaction."""

import itertools
import random
from collections.abc import Callable
from typing import Protocol

Rows = list[tuple[int, int]]


class Statements(Protocol):
    """What a transaction can do. Each call is recorded as one row."""

    def select(self, key: int) -> int | None: ...
    def insert(self, key: int, value: int) -> bool: ...
    def update(self, key: int, value: int) -> bool: ...
    def delete(self, key: int) -> bool: ...
    def add(self, key: int, amount: int) -> int | None: ...
    def scan(self, name: str, *arguments: int) -> Rows: ...


fresh = itertools.count(1)

ROOMS = 4
KEYS_PER_ROOM = 1_000_000
BOOKINGS_PER_ROOM = 3


def bookings(sql: Statements) -> None:
    """Books a room if it has space, and cancels a booking if not. Two clients that both find space overbook it."""
    first = random.randrange(ROOMS) * KEYS_PER_ROOM
    booked = sql.scan("keys", first, first + KEYS_PER_ROOM - 1)
    if len(booked) < BOOKINGS_PER_ROOM:
        guest = next(fresh)
        sql.insert(first + guest, guest)
    else:
        sql.delete(random.choice(booked)[0])


READY, RUNNING = 1, 2


def jobs(sql: Statements) -> None:
    """A queue of jobs under fresh keys. A job's value is its state, and workers find jobs by that."""
    role = random.choice(["submit", "claim", "claim", "finish", "finish", "monitor"])
    if role == "submit":
        sql.insert(next(fresh), READY)
    elif role == "claim" and (ready := sql.scan("=", READY)):
        sql.update(random.choice(ready)[0], RUNNING)
    elif role == "finish" and (running := sql.scan("=", RUNNING)):
        sql.delete(random.choice(running)[0])
    elif role == "monitor":
        sql.scan("=", READY)
        sql.scan("between", READY, RUNNING)


PRODUCTS = 30
LOW_STOCK = 3


def stock(sql: Statements) -> None:
    """Counts that go up and down, so values repeat. Products are withdrawn, and come back under the same key."""
    product, role = random.randrange(PRODUCTS), random.choice(["sell", "sell", "restock", "withdraw", "audit"])
    if role == "sell" and sql.select(product):
        sql.add(product, -1)
    elif role == "restock":
        for low, _ in sql.scan("between", 0, LOW_STOCK)[:2]:
            sql.add(low, 5)
    elif role == "withdraw" and not sql.delete(product):
        sql.insert(product, random.randrange(10))
    elif role == "audit":
        sql.scan("mod", 2, 0)
        sql.scan("mod", 2, 1)


MIXED_KEYS = 40


def mixed(sql: Statements) -> None:
    """One to four random statements of every kind."""
    for _ in range(random.randint(1, 4)):
        key, value = random.randrange(MIXED_KEYS), next(fresh) * 100
        match random.randrange(7):
            case 0:
                sql.select(key)
            case 1:
                sql.insert(key, value)
            case 2:
                sql.update(key, value)
            case 3:
                sql.delete(key)
            case 4:
                sql.add(key, 1)
            case 5:
                sql.scan("keys", key, key + 5)
            case _:
                sql.scan("mod", 7, key % 7)


WORKLOADS: dict[str, Callable[[Statements], None]] = {
    "bookings": bookings,
    "jobs": jobs,
    "stock": stock,
    "mixed": mixed,
}
