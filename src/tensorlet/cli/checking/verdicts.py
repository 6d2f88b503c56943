"""Checks one signature, and says what came of it."""

import enum
import re
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tensorlet.cli import terminal
from tensorlet.cli.checking import comparing
from tensorlet.cli.checking.inner import inner_tensors
from tensorlet.cli.checking.peer import Peer
from tensorlet.cli.inputs import made_up
from tensorlet.core.errors import Error, UnimplementedError, listing
from tensorlet.graph.calls import with_nested
from tensorlet.inputs.opened import Entry, Feed
from tensorlet.inputs.ports import Port
from tensorlet.inputs.prints import model_prints_aside
from tensorlet.runtime.profiling import time_calls

_RANDOM_OPS = re.compile(r"(?!Stateless).*(Random|TruncatedNormal|Multinomial).*|Timestamp")
_TIMING_SECONDS = 0.5

_InnerValues = Callable[[Mapping[str, Port]], Mapping[str, Any]]


class Verdict(enum.StrEnum):
    """From best to worst."""

    PASSED = "passed"
    UNDECIDED = "undecided"
    FAILED = "failed"


def worst(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=list(Verdict).index, default=Verdict.PASSED)


@dataclass
class Comparison:
    against: str
    outputs: dict[str, comparing.Difference]
    first_difference: str | None = None
    seconds: float | None = None
    """The other side's time for a run."""


@dataclass
class Trade:
    """What a lower precision costs and gains. It has no part in the verdict."""

    precision: str
    seconds: float
    differences: dict[str, str]


@dataclass
class Outcome:
    signature: str | None
    verdict: Verdict = Verdict.PASSED
    problems: list[str] = field(default_factory=list)
    seconds: float | None = None
    comparisons: list[Comparison] = field(default_factory=list)
    trade: Trade | None = None

    def add_problem(self, verdict: Verdict, problem: str) -> None:
        self.verdict = worst(self.verdict, verdict)
        self.problems.append(problem)


@dataclass(frozen=True)
class Check:
    compiled: Entry
    reference: Entry
    feed: Feed
    is_made_up: bool
    tolerance: float
    peer: Peer | None
    reduced: Entry | None = None
    """The same at a lower precision."""

    def run(self) -> Outcome:
        outcome = Outcome(self.compiled.signature)
        try:
            wanted = self._fresh_run(self.reference)
        except Error as error:
            may_be_input = self.is_made_up and not isinstance(error, UnimplementedError)
            if may_be_input:
                outcome.add_problem(Verdict.UNDECIDED, f"{error}\n{made_up.HINT}")
            else:
                outcome.add_problem(Verdict.FAILED, str(error))
            return outcome
        try:
            found = self._fresh_run(self.compiled)
            outcome.seconds = self._time(self.compiled)
            if self.reduced is not None:
                outcome.trade = self._trade(self.reduced, found)
        except Error as error:
            outcome.add_problem(Verdict.FAILED, f"only the compiled engine fails: {error}")
            return outcome
        self._compare(outcome, "the reference engine", found, wanted, self._inner_of_reference)
        if self.peer is not None:
            self._compare_with_peer(outcome, found, self.peer)
        return outcome

    def _compare_with_peer(self, outcome: Outcome, found: Mapping[str, Any], peer: Peer) -> None:
        try:
            theirs = peer.run(self.compiled, self.feed)
        except Error as error:
            outcome.add_problem(Verdict.UNDECIDED, str(error))
            return

        def inner_of_peer(ports: Mapping[str, Port]) -> Mapping[str, Any]:
            return peer.run(self.compiled, self.feed, ports).results

        self._compare(outcome, theirs.runtime, found, theirs.results, inner_of_peer)
        outcome.comparisons[-1].seconds = theirs.seconds

    def _fresh_run(self, entry: Entry) -> dict[str, Any]:
        entry.opened.model.reset()
        return entry.run(self.feed, made_up.TIMEOUT if self.is_made_up else None)

    def _trade(self, reduced: Entry, exact: Mapping[str, Any]) -> Trade:
        found = self._fresh_run(reduced)
        differences = {
            key: comparing.difference(found[key], exact[key], 0, port).description
            for key, port in reduced.outputs.items()
        }
        precision = reduced.opened.model.session.runtime.precision
        return Trade(precision, self._time(reduced), differences)

    def _time(self, entry: Entry) -> float:
        with model_prints_aside():
            return statistics.median(time_calls(entry.caller(self.feed), _TIMING_SECONDS))

    def _inner_of_reference(self, ports: Mapping[str, Port]) -> Mapping[str, Any]:
        return inner_tensors(self.reference, self.feed).values

    def _compare(
        self,
        outcome: Outcome,
        against: str,
        found: Mapping[str, Any],
        wanted: Mapping[str, Any],
        inner_of: _InnerValues,
    ) -> None:
        gaps = {
            key: comparing.difference(found[key], wanted[key], self.tolerance, port)
            for key, port in self.compiled.outputs.items()
            if key in wanted
        }
        comparison = Comparison(against, gaps)
        outcome.comparisons.append(comparison)
        if missing := [key for key in found if key not in wanted]:
            outcome.add_problem(
                Verdict.UNDECIDED, f"{against} gave no value for {listing(missing)}"
            )
        if all(gap.agrees for gap in gaps.values()):
            return
        comparison.first_difference = self._first_difference(inner_of)
        nodes = self.compiled.needed_nodes([self.compiled.port(key) for key in self.feed])
        if random := next((x for x in with_nested(nodes) if _RANDOM_OPS.fullmatch(x.type)), None):
            cause = f"{random.type} {random.name!r} gives other numbers in each run"
            outcome.add_problem(Verdict.UNDECIDED, f"it differs from {against}, but {cause}")
        else:
            outcome.add_problem(Verdict.FAILED, f"the results differ from those of {against}")

    def _first_difference(self, inner_of: _InnerValues) -> str | None:
        try:
            ours = inner_tensors(self.compiled, self.feed)
            theirs = inner_of(ours.ports)
        except Error as error:
            terminal.note(f"warning: the inner tensors cannot be compared: {error}")
            return None
        for name in (name for name in ours.ports if name in theirs):
            port = ours.ports[name]
            gap = comparing.difference(ours.values[name], theirs[name], self.tolerance, port)
            if not gap.agrees:
                return f"{ours.op_types[name]} {name!r} ({gap.description})"
        return None
