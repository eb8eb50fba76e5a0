"""A kernel of the `dfc` package, bound to its arguments. toolchain.install_package builds that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import dfc


class Call:
    """`arguments` has the parameters and the outputs by name. Others in it are ignored."""

    def __init__(
        self,
        kernel: dfc.Kernel,
        arguments: Mapping[str, Any],
        workspace: dfc.Workspace | None = None,
    ) -> None:
        import dfc

        self.kernel, self.arguments = kernel, dict(arguments)
        self.workspace, self.plan = workspace or dfc.Workspace(), dfc.Plan()
        self._values = [arguments[parameter.name] for parameter in kernel.parameters]
        self._outputs = [arguments[output.name] for output in kernel.outputs]
        self.replan()

    def replan(self) -> None:
        """If the kernel is planned on the host, plans for the lengths as they are now."""
        self.kernel.plan(*self._values, out=self._outputs, into=self.plan)

    def launch(self) -> Any:
        """Queues it on PyTorch's current stream."""
        return self.kernel(
            *self._values, out=self._outputs, workspace=self.workspace, plan=self.plan
        )

    def chrome_trace(self) -> str:
        """Launches a traced kernel, and waits for it."""
        results = self.launch()
        return str((results[-1] if self._outputs else results).chrome_trace)
