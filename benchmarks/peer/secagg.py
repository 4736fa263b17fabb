"""Flower's own SecAgg+ workflow and mod, with their messages carried over its gRPC stream.

Flower otherwise runs them only through a SuperLink, whose nodes poll and start a process for each
message. That would time its deployment, and not its protocol.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client import Client, ClientApp
from flwr.client.mod import secaggplus_mod
from flwr.common import (
    Code,
    EvaluateIns,
    EvaluateRes,
    FitIns,
    FitRes,
    GetPropertiesIns,
    GetPropertiesRes,
    Parameters,
    Status,
    serde,
)
from flwr.compat.common import recorddict_compat as compat
from flwr.proto.message_pb2 import Message as MessageProto
from flwr.server import LegacyContext, Server
from flwr.server.client_proxy import ClientProxy
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity

LEVELS = 2**26  # the finest with which the sum of 64 sites still fits 32 bits


def _packed(message: Message) -> Parameters:
    return Parameters([serde.message_to_proto(message).SerializeToString()], "message")


def _unpacked(parameters: Parameters) -> Message:
    return serde.message_from_proto(MessageProto.FromString(parameters.tensors[0]))


def _new_context() -> Context:
    return Context(run_id=0, node_id=0, node_config={}, state=RecordDict(), run_config={})


class Masking(Client):
    """A client behind `secaggplus_mod`."""

    def __init__(self, client: Client) -> None:
        def client_fn(context: Context) -> Client:
            return client

        self.app, self.state = ClientApp(client_fn, mods=[secaggplus_mod]), _new_context()
        self.client = client

    def get_properties(self, ins: GetPropertiesIns) -> GetPropertiesRes:
        return self.client.get_properties(ins)

    def evaluate(self, ins: EvaluateIns) -> EvaluateRes:
        return self.client.evaluate(ins)

    def fit(self, ins: FitIns) -> FitRes:
        reply = self.app(_unpacked(ins.parameters), self.state)
        return FitRes(Status(Code.OK, ""), _packed(reply), 0, {})


class Link:
    """All that the workflow needs of a `Grid`."""

    def __init__(self, sites: Sequence[ClientProxy], on_reply: Callable[[FitRes], None]) -> None:
        self.sites, self.on_reply, self.threads = sites, on_reply, ThreadPoolExecutor(len(sites))
        for node_id, site in enumerate(sites):
            site.node_id = node_id

    def _ask(self, message: Message) -> FitRes:
        site = self.sites[message.metadata.dst_node_id]
        return site.fit(FitIns(_packed(message), {}), None, None)

    def send_and_receive(self, messages: Iterable[Message], timeout: None) -> list[Message]:
        replies = list(self.threads.map(self._ask, messages))
        for reply in replies:
            self.on_reply(reply)
        return [_unpacked(reply.parameters) for reply in replies]


def secure_rounds(
    server: Server, shares: int, threshold: int, on_reply: Callable[[FitRes], None]
) -> Callable[[int, Parameters], None]:
    """What runs one round among the connected sites, and gives its sum to the strategy."""
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 0
    sites = list(server.client_manager().all().values())
    sizes = (site.get_properties(GetPropertiesIns({}), None, None).properties for site in sites)
    workflow = SecAggPlusWorkflow(
        shares,
        threshold,
        max_weight=float(max(one["examples"] for one in sizes)),
        quantization_range=LEVELS,
    )
    context = LegacyContext(_new_context(), None, server.strategy, server.client_manager())
    link, state = Link(sites, on_reply), context.state

    def run(number: int, weights: Parameters) -> None:
        state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: number})
        state[MAIN_PARAMS_RECORD] = compat.parameters_to_arrayrecord(weights, keep_input=True)
        workflow(link, context)

    return run
