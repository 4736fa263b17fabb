"""A site's part in a study with the analyst's own code, which runs in the sandbox."""

from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from wattshed.datasites.finishing import offer_in
from wattshed.datasites.queries import Query, Refused, require
from wattshed.datasites.readings import MAINS, columns_read, local_dates, times_s_of
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.models.answers import ERRORS
from wattshed.models.schedule import split_by_time
from wattshed.protocol.files import MODEL_FILE, write_whole
from wattshed.protocol.request import ENTRY_FILE, declared_shapes
from wattshed.protocol.sandbox.running import CodeFailed, run_code
from wattshed.protocol.tensors import Shapes, Tensors, flattened, flaw_in, to_bytes, under
from wattshed.protocol.updates import make_update


class CustomPart:
    def __init__(self, site: Site, request: Request) -> None:
        assert request.approval is not None
        self.site, self.request, self.scope = site, request, request.approval.scope
        self.plan, self.shapes = request.plan(), declared_shapes(request.files)

    @cached_property
    def _readings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For training and for the test: the approved files, days and columns, and no others."""
        columns, store = columns_read(self.plan), self.site.store.as_of(self.scope.imports)
        grid = store.on_grid(self.scope.span_s, self.plan.data.interval_s, columns[1:])[columns]
        _, _, test = split_by_time(local_dates(grid, self.site.zone), self.plan)
        return grid.iloc[: test.start], grid.iloc[test]

    def _run(
        self,
        call: Literal["train", "errors"],
        query: Query,
        readings: pd.DataFrame,
        returns: Shapes,
    ) -> Tensors:
        assert self.plan.custom is not None
        given = {"time_s": times_s_of(readings), "readings": readings.to_numpy(np.float32)}
        found = run_code(
            self.request.files[ENTRY_FILE],
            call,
            self.plan.custom,
            private=self.site.folder,
            tensors=given | flattened({"weights": query.tensors}),
            seed=self.plan.training.seed + query.header.round,
            zone=self.site.zone.key,
            columns=list(readings),
        )
        if flaw := flaw_in(found, returns):
            raise CodeFailed(f"What the custom code returned {flaw}.")
        return found

    def answer(self, query: Query) -> Tensors:
        if query.header.kind == "finish":
            (weights,) = offer_in(query, self.plan, self.shapes).models
            write_whole(self.request.folder(self.site) / MODEL_FILE, to_bytes(weights))
            return {}
        require(query.tensors, self.shapes)
        trains = query.header.kind == "train"
        readings = self._readings[not trains]
        if not (size := int(readings[MAINS].count())):
            raise Refused("no_examples")
        if not trains:
            return {ERRORS: self._run("errors", query, readings, {"result": (2,)})["result"]}
        returns = {f"weights/{name}": shape for name, shape in self.shapes.items()}
        found = self._run("train", query, readings, returns | {"result": ()})
        sizes = dict.fromkeys(self.shapes, size)
        return make_update(query.tensors, under("weights", found), sizes, float(found["result"]))
