import sys

import pytest


@pytest.fixture(autouse=True)
def leaves_pytorch_as_it_was():
    yield
    if torch := sys.modules.get("torch"):
        assert torch.is_grad_enabled() and not torch._C._len_torch_function_stack()
        assert not torch.nn.modules.module._global_forward_pre_hooks
        assert not sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks
        assert "apply" not in vars(torch.autograd.function._SingleLevelFunction)
