"""The Flower server, which loads no torch. It starts the sites' processes, and ends with them."""

import os
import socket
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from flwr.common import FitRes, Metrics, Parameters, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import History, Server, ServerConfig, SimpleClientManager, start_server
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import FedAvg

from peer.folder import Folder, Report, Setting, Weights, flat, named
from peer.secagg import secure_rounds

LOOPBACK = "127.0.0.1"


class ByTensor(FedAvg):
    """FedAvg of changes, where a site counts only for the tensors that it has meters for."""

    def __init__(self, setting: Setting, start: Weights) -> None:
        sites = len(setting.homes)
        super().__init__(
            min_fit_clients=sites,
            min_evaluate_clients=sites,
            min_available_clients=sites,
            on_fit_config_fn=lambda number: {"round": number},
        )
        self.setting, self.sizes = setting, [one.size for one in start.values()]
        self.weights, self.losses, self.heard_bytes = flat(start), list[float | None](), 0

    def count(self, reply: FitRes) -> None:
        self.heard_bytes += sum(map(len, reply.parameters.tensors))

    def aggregate_fit(
        self, server_round: int, results: list[tuple[ClientProxy, FitRes]], failures: list[Any]
    ) -> tuple[Parameters, Metrics]:
        if failures:
            raise RuntimeError(f"Sites failed in round {server_round}: {failures}")
        change, shares = parameters_to_ndarrays(super().aggregate_fit(server_round, results, [])[0])
        total = sum(reply.num_examples for _, reply in results)
        # SecAgg+ rounds at random, so a tensor that nobody trained has a share close to zero.
        shares = np.where(
            shares * total > 0.5, shares + self.setting.noise_in_sites / total, np.inf
        )
        self.weights += change / shares.repeat(self.sizes)
        losses = [one.metrics["loss"] * one.num_examples for _, one in results if one.metrics]
        self.losses.append(sum(losses) / total if losses else None)
        print(f"Round {len(self.losses)}/{self.setting.rounds}", flush=True)
        return ndarrays_to_parameters([self.weights]), {}


class Rounds(Server):
    """Flower's rounds, with the test after the last one alone."""

    strategy: ByTensor

    def fit(self, num_rounds: int, timeout: float | None) -> tuple[History, float]:
        strategy, setting = self.strategy, self.strategy.setting
        self.client_manager().wait_for(len(setting.homes))
        self.set_max_workers(len(setting.homes))
        secure_round = setting.shares and secure_rounds(
            self, setting.shares, setting.threshold, strategy.count
        )
        for number in range(1, num_rounds + 1):
            self.parameters = ndarrays_to_parameters([strategy.weights])
            if secure_round:
                secure_round(number, self.parameters)
            else:
                for _, reply in self.fit_round(number, timeout)[2][0]:
                    strategy.count(reply)
        self.parameters = ndarrays_to_parameters([strategy.weights])
        error, _, (_, failures) = self.evaluate_round(num_rounds, timeout)
        if failures or len(strategy.losses) != num_rounds:
            raise RuntimeError(f"{len(strategy.losses)} rounds ended. In the test: {failures}")
        print(f"Test error {error:.4f}", flush=True)
        return History(), 0


def _free_address() -> str:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return f"{LOOPBACK}:{listener.getsockname()[1]}"


def _abort(workers: list[subprocess.Popen[bytes]]) -> NoReturn:
    """Flower's threads would otherwise wait for each other for good."""
    for worker in workers:
        worker.kill()
    os._exit(1)


def main(folder: Folder) -> None:
    setting, start, address = folder.setting(), folder.weights("start"), _free_address()
    command = [sys.executable, "-m", "peer.worker", folder.path, address]
    workers = [subprocess.Popen([*command, str(number)]) for number in range(setting.processes)]

    def watch(worker: subprocess.Popen[bytes]) -> None:
        if worker.wait():
            _abort(workers)

    for worker in workers:
        threading.Thread(target=watch, args=[worker], daemon=True).start()
    strategy = ByTensor(setting, start)
    server = Rounds(client_manager=SimpleClientManager(), strategy=strategy)
    try:
        start_server(server_address=address, server=server, config=ServerConfig(setting.rounds))
    except BaseException:
        traceback.print_exc()
        _abort(workers)
    folder.put_weights("end", named(strategy.weights, start))
    replies = setting.rounds * len(setting.homes)
    folder.put(Report(strategy.losses[-1], strategy.heard_bytes / replies))
    for worker in workers:
        worker.wait()


if __name__ == "__main__":
    main(Folder(Path(sys.argv[1])))
