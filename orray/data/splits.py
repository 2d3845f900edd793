"""Splits for cases that came without any."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from orray.data.dataset import Case, Split, digest

TEST_SHARE, VAL_SHARE = 0.2, 0.1
MIN_GROUPS = 5  # The fewest that leave one to test, one to validate and most to train.


def draw_splits(cases: Iterable[str], held: Collection[Split] = ()) -> dict[str, Split]:
    """70% train, 10% val and 20% test, by a hash of the names, so that their order does not matter.

    The shares count the splits that other cases have `held` since an earlier draw.
    """
    order, counts = sorted(cases, key=digest), Counter(held)
    total = len(order) + len(held)
    test = max(round(TEST_SHARE * total) - counts["test"], 0)
    val = max(round(VAL_SHARE * total), int(total >= MIN_GROUPS)) - counts["val"]
    return {
        case: "test" if place < test else "val" if place < test + val else "train"
        for place, case in enumerate(order)
    }


def assign_splits(
    groups: Mapping[str, str],
    given: Mapping[str, Split],
    annotated: Collection[str],
    stored: Mapping[str, Split] | None = None,
) -> dict[str, Case]:
    """Every case of `groups` (case to group, or "") with its split. Those already `stored` keep theirs.

    Only annotated cases are worth holding out, and only if the source has `given` no split at all.
    """
    fixed = {**given, **(stored or {})}
    seen = defaultdict(set)
    for case, split in fixed.items():
        seen[groups[case]].add(split)
    whole = {group: found.pop() for group, found in seen.items() if group and len(found) == 1}
    mixed = seen.keys() - whole.keys() - {""}
    named = {groups[case] for case in annotated} - {""}
    held_out = not mixed and bool(set(whole.values()) - {"train"})
    by_group = bool(given) or len(named) >= MIN_GROUPS or held_out
    units = {
        case: f"group {group}" if group and by_group and group not in mixed else case
        for case, group in groups.items()
    }
    # A case without a split follows its group, lest a held-out surgeon reach training.
    splits = {units[case]: split for case, split in fixed.items()}
    if not given:
        drawn = {units[case] for case in annotated}
        splits |= draw_splits(drawn - splits.keys(), [splits[unit] for unit in drawn & splits.keys()])
    return {
        case: Case(split=splits.get(units[case], "train"), group=group)
        for case, group in sorted(groups.items())
    }
