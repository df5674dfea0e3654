"""Here only to tell those who import PyTorch's `nn.functional` where its functions are."""

from microtape.ops.translations import advice

raise ModuleNotFoundError(f"No module named {__name__!r}. {advice('nn', 'functional')}")
