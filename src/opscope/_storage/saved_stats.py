"""A `Stats` in the saved file."""

from operator import lt
from typing import Annotated

from msgspec import Meta, Struct

from opscope._profile.columns import frozen
from opscope._profile.stats import (
    BUCKET_COUNT,
    Histogram,
    Stats,
    histogram_of,
    make_stats,
    stated_median_of,
)
from opscope._storage.json_values import MAX_INTEGER, Natural, require

_Bucket = Annotated[int, Meta(ge=0, lt=BUCKET_COUNT)]


class SavedStats(Struct, omit_defaults=True):
    """`buckets` lists the histogram's buckets that are in use, in ascending order."""

    count: Natural
    total_ns: Natural
    min_ns: Natural | None
    max_ns: Natural | None
    buckets: list[_Bucket]
    bucket_counts: list[Natural]
    median_ns: Natural | None = None


def write_stats(stats: Stats) -> SavedStats:
    histogram = histogram_of(stats)
    return SavedStats(
        count=stats.count,
        total_ns=stats.total_ns,
        min_ns=stats.min_ns,
        max_ns=stats.max_ns,
        buckets=histogram.buckets.tolist(),
        bucket_counts=histogram.counts.tolist(),
        median_ns=stated_median_of(stats),
    )


def read_stats(saved: SavedStats, where: str) -> Stats:
    buckets, counts = saved.buckets, saved.bucket_counts
    require(len(buckets) == len(counts), f"{where} has not one count for each bucket")
    require(all(map(lt, buckets, buckets[1:])), f"{where}.buckets do not ascend")
    require(sum(counts) <= MAX_INTEGER, f"{where}.bucket_counts add up past 64 bits")
    if saved.min_ns is not None and saved.max_ns is not None:
        require(saved.min_ns <= saved.max_ns, f"{where}.min_ns is above its max_ns")
    return make_stats(
        count=saved.count,
        total_ns=saved.total_ns,
        min_ns=saved.min_ns,
        max_ns=saved.max_ns,
        histogram=Histogram(frozen(buckets), frozen(counts)),
        stated_median_ns=saved.median_ns,
    )
