"""Keeps the operators that touch state in the file's order."""

from tensorlet.graph.operation import Operation


class Effects:
    """Nodes on different resources are left free, so that reads can gather at the start of a run
    and writes at its end, with one compiled region between them.
    """

    def __init__(self) -> None:
        self._latest: dict[str | None, Operation] = {}

    def add(self, op: Operation, resource: str | None) -> None:
        """Runs `op` after the others on this resource; None stands for any resource."""
        if resource is None:
            op.connect((), self.last)
            self._latest.clear()
        elif before := self._latest.get(resource) or self._latest.get(None):
            op.connect((), [before])
        self._latest[resource] = op

    @property
    def last(self) -> list[Operation]:
        """The nodes that, once they have run, leave no effect outstanding."""
        return list(self._latest.values())
