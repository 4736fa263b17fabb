"""What an owner must be told beside a split. It loads no torch."""

from pydantic import BaseModel, Field


class Findings(BaseModel):
    untrained: list[str] = Field(default_factory=list)  # nothing has taught the model these
    folded: list[str] = Field(default_factory=list)  # the readings are too coarse to show these
    ticked_off: list[str] = Field(default_factory=list)
    solar_estimated: bool = False
    coarser_hours: float = 0  # of readings that were too coarse for the model to use
    variants: dict[str, str] = Field(default_factory=dict)  # the weights that each appliance uses
