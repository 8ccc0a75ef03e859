"""Real torch tensors of the kinds that `np.asarray` refuses."""

import pytest


def tensor_forms(values):
    """`values` needing gradients, as bfloat16, and on another device. Skips without torch."""
    torch = pytest.importorskip("torch", reason="torch is optional, and not installed")

    class Elsewhere(torch.Tensor):
        """Like a tensor on a GPU, it gives up its values only through `cpu`."""

        def numpy(self, **_):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    plain = torch.tensor(values, dtype=torch.float32)
    elsewhere = plain.cuda() if torch.cuda.is_available() else plain.as_subclass(Elsewhere)
    return [plain.clone().requires_grad_(), plain.bfloat16().requires_grad_(), elsewhere]
