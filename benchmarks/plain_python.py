"""Python code that touches no array, while a large one is alive. It prints each part's least time, for overhead.py."""

import json
import math
import timeit

import numpy as np

alive = np.ones(1 << 20) + 1


def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def plus(self, other):
        return Point(self.x + other.x, self.y + other.y)


def calls():
    return fibonacci(21)


def arithmetic():
    total = 0.0
    for i in range(20_000):
        x = i * 0.5
        total += x * x - math.sqrt(x)
    return total


def dicts():
    counts = {}
    for word in ["the", "quick", "brown", "fox"] * 4000:
        counts[word] = counts.get(word, 0) + 1
    return counts


def objects():
    point, step = Point(0, 0), Point(1, 1)
    for _ in range(5000):
        point = point.plus(step)
    return point


def comprehensions():
    return sum([abs(x - y) for x in range(100) for y in range(100) if x < y and x * y > x])


def conditions():
    items, most = [], 0
    for i in range(20_000):
        items.append(i if i & 1 else most)
        most = max(most, i and items[i - 1])
    return most


def insertion_sort():
    items = [i * 7919 % 1000 for i in range(200)]
    for i in range(1, len(items)):
        j = i
        while j > 0 and items[j - 1] > items[j]:
            items[j], items[j - 1] = items[j - 1], items[j]
            j -= 1
    return items


parts = calls, arithmetic, dicts, objects, comprehensions, conditions, insertion_sort
print(json.dumps({part.__name__: min(timeit.repeat(part, number=1, repeat=100)) for part in parts}))
