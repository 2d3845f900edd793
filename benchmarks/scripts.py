"""The least that a user would write in place of a short command. Each imports only what it needs."""


def read_all(recordings):
    import pyarrow.parquet as pq

    for shards in recordings:
        for path in shards:
            pq.ParquetFile(path).read()


def rewrite(labels):
    import pandas as pd

    pd.read_csv(labels).to_parquet(f"{labels}.parquet")


def plot_loss(run, out):
    import json

    from matplotlib.figure import Figure

    with open(f"{run}/metrics.jsonl") as file:
        (figure := Figure()).subplots().plot([json.loads(line)["loss"] for line in file])
    figure.savefig(out, format="svg")


def fit_hmm(recordings):
    import numpy as np
    import pyarrow.parquet as pq
    from hmmlearn.hmm import GaussianHMM

    trials = [pq.read_table(shards)["sensors"].combine_chunks().to_numpy_ndarray() for shards in recordings]
    points, lengths = np.nan_to_num(np.concatenate(trials)), [*map(len, trials)]
    GaussianHMM(8, "tied", n_iter=8, implementation="scaling").fit(points, lengths).predict(points, lengths)
