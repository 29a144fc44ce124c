import numpy as np

from tests.lessons.claim import claim
from workbench.bench.suites.published import published_points


def seconds(suite):
    return np.array([point.measurement.samples[0] for point in published_points(suite)])


def throughput(suite):
    return np.array([point.work for point in published_points(suite)]) / seconds(suite)


@claim("They are labelled as published")
def _(below, backends):
    assert ("cupy" in backends) != ("No GPU" in below)
    assert "published, not measured" in published_points("dot")[0].series


@claim("takes 58 µs for ten thousand elements, and not even twice that for a million")
def _(below):
    small, _, million, *_ = seconds("elementwise")
    assert round(small * 1e6) == 58
    assert million < 2 * small
    assert "published, not measured" in below


@claim("The published GPU levels off at 267 GB/s")
def _():
    assert round(throughput("elementwise").max()) == 267


@claim(
    "the published sum is slower than the published addition at every size",
    "It stays below 3 GB/s, about 1% of what the same GPU moved above",
)
def _():
    assert (seconds("reduction") > seconds("elementwise")).all()
    assert throughput("reduction").max() < 3
    assert f"{throughput('reduction').max() / throughput('elementwise').max():.0%}" == "1%"


@claim("A product of 100×K by K×100", "The published product levels off at 245 GFLOP/s")
def _(below):
    assert "(100×K)·(K×100)" in below
    assert round(throughput("dot").max()) == 245


@claim("`take` hands a part over: the very same memory")
def _(blocks, taken):
    assert taken[0] is blocks[2]


@claim("The tree still knows the shapes of what it gave up")
def _(above):
    assert above.count("float32[32,64,128] taken") == 2


@claim("The published GPU needs 58 µs for even its smallest addition")
def _(below):
    assert round(seconds("elementwise").min() * 1e6) == 58
    assert below.endswith(" elements\n")
