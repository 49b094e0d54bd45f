from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from burnfed.shared.data.masks import Masks
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.simulation.splits import split_sites


def photo(group, depth=None, tasks=(), **columns):
    masks = Masks(dict.fromkeys(tasks, Path()))
    return Sample("a", Path("a"), "", str(group), Path(), (1, 1), depth=depth, columns=columns, masks=masks)


def mixed():
    burns = [photo(f"b{n}", ("first", "second", "third")[n % 3], ["burn"]) for n in range(120)]
    return burns + [photo(f"h{n // 2}", tasks=["hand"]) for n in range(80)]


def groups(sites):
    return {name: {sample.group for sample in own} for name, own in sites.items()}


@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.sampled_from([None, "first", "third"]), st.booleans()), min_size=5
    ),
    st.integers(1, 5),
    st.sampled_from(["iid", "dirichlet:0.001", "dirichlet:5", "by:ward"]),
    st.integers(0, 99),
)
def test_every_group_goes_whole_to_one_site_and_none_is_empty(rows, count, split, seed):
    samples = [photo(group, depth, ["hand"] * hand, ward=str(group)) for group, depth, hand in rows]
    names = {sample.group for sample in samples}
    assume(len(names) >= count)
    sites = split_sites(samples, count, split, seed)
    assert list(sites) == [f"site-{n + 1}" for n in range(count)]
    assert all(sites.values())
    assert sum(map(len, sites.values())) == len(samples)
    assert sum(map(len, groups(sites).values())) == len(names)
    assert groups(split_sites(samples[::-1], count, split, seed)) == groups(sites)


def test_iid_gives_each_of_four_sites_its_share_of_every_label():
    rare = [photo(f"p{n}", tasks=["hand", "palm"]) for n in range(4)]
    sites = split_sites(mixed() + rare, None, "iid", 0)
    held = [Counter(s.depth or tuple(s.masks) for s in own) for own in sites.values()]
    assert held == [{"first": 10, "second": 10, "third": 10, ("hand",): 20, ("hand", "palm"): 1}] * 4
    assert groups(sites) != groups(split_sites(mixed() + rare, None, "iid", 1))


@pytest.mark.parametrize("alpha, low, high", [(0.1, 0.7, 1), (1000, 0.25, 0.3)])
@pytest.mark.parametrize("depth", ["third", None])
def test_a_smaller_alpha_gathers_each_class_and_the_classless_at_fewer_sites(alpha, low, high, depth):
    def largest_share(seed):
        sites = split_sites(mixed(), 4, f"dirichlet:{alpha}", seed)
        counts = [sum(sample.depth == depth for sample in own) for own in sites.values()]
        return max(counts) / sum(counts)

    assert low <= np.mean([largest_share(seed) for seed in range(20)]) <= high


def test_hands_and_unclassed_burns_are_skewed_separately():
    samples = [photo(f"{task}{n}", tasks=[task]) for task in ("burn", "hand") for n in range(50)]
    sites = split_sites(samples, 4, "dirichlet:0.5", 0).values()
    assert max(abs(sum(1 if "burn" in s.masks else -1 for s in own)) for own in sites) > 10


def test_by_column_gives_a_site_per_value_or_packs_whole_values():
    wards = ["c", "C", "c", "c", "a", "a", "b", "b"]
    samples = [*(photo(n, ward=ward) for n, ward in enumerate(wards)), photo(4, ward="a"), photo(4, ward="c")]
    assert list(groups(split_sites(samples, None, "by:Ward", 0)).values()) == [{*"45"}, {*"67"}, {*"0123"}]
    assert sorted(map(sorted, groups(split_sites(samples, 2, "by:ward", 0)).values())) == [
        [*"0123"],
        [*"4567"],
    ]


@pytest.mark.parametrize(
    "count, split, message",
    [
        (2, "random", "Use iid, dirichlet:ALPHA or by:COLUMN"),
        (2, "iid:3", "is not known"),
        (2, "by:", "is not known"),
        *((2, f"dirichlet{alpha}", "a number above 0") for alpha in ("", ":0", ":-1", ":nan", ":inf", ":x")),
        (0, "iid", "1 or more"),
        (None, "iid", "at least 4 groups"),
        (None, "by:town", "The data has: sex, ward"),
        (None, "by:sex", "2 have none"),
        (3, "by:ward", "only 2 values"),
    ],
)
def test_an_impossible_split_is_refused_with_its_cause(count, split, message):
    samples = [photo(1, ward="a", sex="f"), photo(2, ward="a", sex=""), photo(3, ward="b")]
    with pytest.raises(InputError, match=message):
        split_sites(samples, count, split, 0)


def test_numbered_sites_keep_their_numbers_beyond_nine():
    samples = [photo(n, site=f"site-{n}") for n in range(1, 13)]
    assert groups(split_sites(samples, None, "by:site", 0)) == {f"site-{n}": {str(n)} for n in range(1, 13)}
