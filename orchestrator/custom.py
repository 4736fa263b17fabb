"""The analyst's own training code, on the analyst's side. It runs in the sandbox here too."""

from pathlib import Path

from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole
from wattshed.protocol.masking import GROUP
from wattshed.protocol.plan import Plan
from wattshed.protocol.request import Files
from wattshed.protocol.sandbox.running import CodeFailed, obstacle, run_code
from wattshed.protocol.tensors import Tensors, flaw_in, shapes_of, under
from wattshed.protocol.text import decode

MAX_CODE_BYTES = 256 * 1024


def code_beside(plan_path: Path, plan: Plan) -> Files:
    """The file that the plan names, if it names one."""
    if plan.custom is None:
        return {}
    path = plan_path.with_name(plan.custom.code)
    if not path.is_file() or path.stat().st_size > MAX_CODE_BYTES:
        raise InputError(
            f"custom.code names {path}, which is missing or over {MAX_CODE_BYTES // 1024} KB. "
            "Put the training code beside the plan."
        )
    return {plan.custom.code: decode(path.read_bytes(), path).replace("\r\n", "\n")}


def put_code_beside(plan_path: Path, plan: Plan, code: bytes) -> None:
    """Under the name that the plan gives it."""
    assert plan.custom is not None
    if len(code) > MAX_CODE_BYTES:
        raise InputError(f"The code is over {MAX_CODE_BYTES // 1024} KB. Shorten it.")
    decode(code, Path(plan.custom.code))
    write_whole(plan_path.with_name(plan.custom.code), code)


def first_weights(plan: Plan, code: str, private: Path) -> Tensors:
    assert plan.custom is not None
    if cause := obstacle(private):
        raise InputError(f"Custom code cannot be tried here, as {cause}. Use another machine.")
    try:
        found = run_code(
            code, "start", plan.custom, private=private, tensors={}, seed=plan.training.seed
        )
    except CodeFailed as failure:
        first, *printed = str(failure).splitlines()
        raise InputError(
            f"{plan.custom.code} gives no network. {' '.join([first, *printed[-1:]])} "
            "(Its `build_network()` must return an `nn.Module` within the plan's [custom] limits.)"
        ) from None
    weights = under("weights", found)
    flaw = (
        f"has a tensor named {GROUP}" if GROUP in weights else flaw_in(weights, shapes_of(weights))
    )
    if flaw:
        raise InputError(
            f"The network of {plan.custom.code} {flaw}, which cannot be sent. Change it, or if it "
            "is a constant, register that buffer with persistent=False."
        )
    return weights
