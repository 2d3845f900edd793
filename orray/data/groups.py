"""Labels, recordings and the like, gathered by what they have in common."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from orray.data.dataset import Interval, Recording


def grouped[T, K](items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def by_case[T: (Interval, Recording)](items: Iterable[T]) -> defaultdict[str, list[T]]:
    return grouped(items, lambda item: item.case)
