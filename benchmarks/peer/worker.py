"""A process with some of the sites, each a Flower client on a thread of its own."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import torch
from flwr.client import NumPyClient, start_client
from flwr.common import Config, Metrics, NDArrays

from peer.folder import Array, Folder, Weights, named
from peer.secagg import Masking
from peer.sites import Site, Study
from peer.training import PrivateStep, adam_steps

CONNECTING_S = 60


class Trainer:
    """One network for all sites of the process."""

    def __init__(self, study: Study, start: Weights) -> None:
        self.study, self.start = study, start
        # On one thread, sites do not fight for the interpreter, and share torch's cached kernels.
        self.thread = ThreadPoolExecutor(1)
        self.network = study.network()
        self.views = {name: self.network.view_of(name) for name in start}
        self.private_step = study.privacy and PrivateStep(self.network, study.privacy)

    def _load(self, vector: Array) -> Weights:
        weights = named(vector, self.start)
        for name, view in self.views.items():
            if view is not None:
                view.copy_(torch.from_numpy(weights[name]).view(view.shape))
        return weights

    def train(self, site: Site, vector: Array, round_number: int) -> tuple[NDArrays, Metrics]:
        """The change, and the site's share in each tensor, by which that is already multiplied."""
        before, rates, metrics = self._load(vector), self.study.rates(round_number), {}
        if self.private_step:
            self.private_step(site.by_day(round_number), *rates)
        else:
            metrics["loss"] = adam_steps(self.network, site.batches(round_number), rates)
        shares = np.array([site.share_in(name) for name in before], np.float32)
        changes = [
            np.zeros_like(was) if view is None else (view.numpy().ravel() - was) * share
            for was, view, share in zip(
                map(np.ravel, before.values()), self.views.values(), shares, strict=True
            )
        ]
        return [np.concat(changes), shares], metrics

    def error(self, site: Site, vector: Array) -> float:
        with torch.no_grad():
            self._load(vector)
            return float(self.network.error(*site.test))


class SiteClient(NumPyClient):
    def __init__(self, trainer: Trainer, site: Site) -> None:
        self.trainer, self.site = trainer, site

    def _in_turn[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        return self.trainer.thread.submit(work, self.site, *arguments).result()

    def get_properties(self, config: Config) -> Metrics:
        return {"examples": self.site.examples}

    def fit(self, parameters: NDArrays, config: Config) -> tuple[NDArrays, int, Metrics]:
        update, metrics = self._in_turn(self.trainer.train, parameters[0], config["round"])
        return update, self.site.examples, metrics

    def evaluate(self, parameters: NDArrays, config: Config) -> tuple[float, int, Metrics]:
        return self._in_turn(self.trainer.error, parameters[0]), 1, {}


def main(folder: Folder, address: str, number: int) -> None:
    setting = folder.setting()
    study = Study(setting.plan)
    trainer, homes = Trainer(study, folder.weights("start")), list(setting.homes.items())
    clients = [
        SiteClient(trainer, study.site(*home)).to_client()
        for home in homes[number :: setting.processes]
    ]
    with grpc.insecure_channel(address) as channel:
        grpc.channel_ready_future(channel).result(CONNECTING_S)
    with ThreadPoolExecutor(len(clients)) as threads:
        serving = [
            threads.submit(
                start_client, server_address=address, client=Masking(one) if setting.shares else one
            )
            for one in clients
        ]
    for one in serving:
        one.result()


if __name__ == "__main__":
    main(Folder(Path(sys.argv[1])), sys.argv[2], int(sys.argv[3]))
