import threading
import time

import hodr
import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness


def blobs(count, dimensions, seed):
    points, _ = make_blobs(count, dimensions, centers=12, cluster_std=0.7, random_state=seed)
    clutter = np.random.default_rng(seed).uniform(-12, 12, (count // 5, dimensions))
    return np.concatenate([points, clutter]).astype(np.float32)


@pytest.mark.parametrize(("dimensions", "eps", "min_points"), [(1, 0.01, 6), (2, 0.25, 8), (3, 0.5, 5), (8, 1.6, 4)])
def test_dbscan_has_the_cores_partition_and_noise_of_scikit_learn(dimensions, eps, min_points, device):
    points = blobs(4000, dimensions, seed=dimensions)
    theirs = DBSCAN(eps=eps, min_samples=min_points).fit(points.astype(float))
    ours = hodr.dbscan(points, eps, min_points, device=device)
    cores = theirs.core_sample_indices_
    assert theirs.labels_.max() >= 3 and (theirs.labels_ == -1).any()
    assert np.array_equal(np.flatnonzero(ours.is_core), cores)
    assert np.array_equal(ours.labels[cores], theirs.labels_[cores])
    assert np.array_equal(ours.labels == -1, theirs.labels_ == -1)
    assert np.array_equal(ours.counts, np.bincount(ours.labels[ours.labels >= 0]))
    assert np.allclose(ours.centroids, [points[ours.labels == c].mean(0) for c in range(len(ours.counts))], atol=1e-4)


def test_dbscan_of_a_padded_batch_is_that_of_each_set(device):
    lengths = [600, 0, 250]
    batch = np.stack([blobs(500, 2, seed) for seed in range(3)]).astype(float)
    for points, length in zip(batch, lengths, strict=True):
        points[length:] = np.nan
    result = hodr.dbscan(batch, 0.6, 4, lengths=lengths, device=device)
    for s, length in enumerate(lengths):
        alone = hodr.dbscan(batch[s, :length], 0.6, 4, device=device)
        assert np.array_equal(result.labels[s, :length], alone.labels)
        assert (result.labels[s, length:] == -2).all()
        assert np.array_equal(result.counts[result.first_cluster[s] : result.first_cluster[s + 1]], alone.counts)


@pytest.mark.parametrize(("dimensions", "k"), [(2, 12), (5, 30), (32, 8)])
def test_kmeans_from_the_same_centres_has_the_inertia_of_scikit_learn(dimensions, k, device):
    points = blobs(5000, dimensions, seed=k)
    theirs = KMeans(k, init=points[:k], n_init=1, tol=0, max_iter=500).fit(points)
    ours = hodr.kmeans(points, k, start=points[:k], device=device)
    assert ours.converged
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-3)
    assert ours.inertia == pytest.approx(((points - ours.centroids[ours.labels]) ** 2).sum(), rel=1e-4)
    assert np.array_equal(ours.counts, np.bincount(ours.labels))


@pytest.mark.parametrize("start", ["k-means++", "random"])
def test_a_seed_fixes_kmeans(start, device):
    points = blobs(1000, 3, seed=1)
    first, again, other = (hodr.kmeans(points, 20, seed, start=start, device=device).labels for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_tsne_of_the_digits_is_trustworthy(device):
    digits = load_digits().data
    embedded = hodr.tsne(digits, seed=0, device=device)
    assert embedded.shape == (len(digits), 2)
    assert trustworthiness(digits, embedded) >= 0.985


@pytest.mark.parametrize("count", [0, 1, 3])
def test_few_equal_points_give_finite_results(count, device):
    points = np.ones((count, 4), int)
    assert np.isfinite(hodr.tsne(points, device=device)).sum() == 2 * count
    assert hodr.kmeans(points, 1, device=device).centroids.tolist() == [[1, 1, 1, 1]][:count]
    assert hodr.dbscan(points, 1, 2, device=device).labels.tolist() == [0 if count > 1 else -1] * count


def test_points_far_from_zero_and_in_any_layout_keep_their_precision():
    mjd = 60000 + np.array([0, 1, 2, 1000, 1001, 1002, 500]) / 86400
    points = np.asfortranarray(np.column_stack([mjd, np.zeros(7)]))
    result = hodr.dbscan(points, 1.5 / 86400, 2, device="cpu")
    assert result.labels.tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert np.allclose(result.centroids[:, 0], mjd[[1, 4]], rtol=0, atol=1e-8)


def test_a_faint_bridge_joins_two_bursts_only_for_minimum_labels(device):
    hits = {"time_s": 1 + 0.001 * np.arange(5), "dm": [99] * 5, "width_s": [0.001] * 5, "snr": [20, 12, 6, 11, 30]}
    assert hodr.label(hits, (1200, 1500), device=device).tolist() == [0, 0, 0, 4, 4]
    assert hodr.label(hits, (1200, 1500), method="min-label", device=device).tolist() == [0] * 5
    assert hodr.label(hits, (1200, 1500), group_time=0.5, device=device).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: hodr.dbscan([[0.0], [np.nan]], 1, 1), hodr.InputError, "(?i)nan"),
        (lambda: hodr.dbscan([[0.0]], -1, 1), hodr.ConfigError, "eps"),
        (lambda: hodr.dbscan([0.0, 1.0], 1, 1), hodr.InputError, "shape"),
        (lambda: hodr.dbscan(np.zeros((2, 3, 1)), 1, 1, lengths=[1, 4]), hodr.ConfigError, "lengths"),
        (lambda: hodr.kmeans([[0.0]], 2), hodr.ConfigError, "k = 2"),
        (lambda: hodr.kmeans([[0.0]], 1, -1), hodr.ConfigError, "seed"),
        (lambda: hodr.kmeans([[0.0]], 1, start="best"), hodr.ConfigError, "start"),
        (lambda: hodr.tsne([["a"]]), hodr.InputError, "numbers"),
        (lambda: hodr.tsne([[0.0]], device="gpu"), hodr.ConfigError, "cuda"),
        (lambda: hodr.tsne([[0.0]], device="cuda:99"), hodr.DeviceError, "cuda:99"),
        (lambda: hodr.label({"time_s": [1]}), hodr.InputError, "dm"),
        (lambda: hodr.label({name: [1] for name in ("time_s", "dm", "width_s", "snr")}), hodr.InputError, "band_mhz"),
    ],
)
def test_bad_arguments_raise_errors_that_name_them(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_other_threads_run_meanwhile():
    worker = threading.Thread(target=hodr.tsne, args=(blobs(1500, 4, seed=0),), kwargs={"device": "cpu"})
    worker.start()
    turns = 0
    while worker.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 20
