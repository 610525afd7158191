"""Random weights that hide no mistake."""
import torch


@torch.no_grad()
def stir(model: torch.nn.Module, images: torch.Tensor | None = None) -> torch.nn.Module:
    """Makes every weight matter: no bias stays zero, no scale tiny and no attention flat. Batch norm gets the images' statistics."""
    for name, p in model.named_parameters():
        if p.ndim > 1 and name.endswith("weight"):
            p.normal_(0, p[0].numel() ** -0.5)
        elif p.ndim > 1 or name.endswith("bias"):
            p.normal_(0, 0.3)
        else:
            p.uniform_(0.5, 1)
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    momenta = [layer.momentum for layer in norms]
    for layer in norms:
        layer.momentum = 1.0
    if norms:
        model.train()(images)
    for layer, momentum in zip(norms, momenta):
        layer.momentum = momentum
    return model.eval()
