"""Usage: predict.py DIR. Saves a ResNet-18 and a photo, and prints torchvision's outputs for it."""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from torchvision.models import ResNet18_Weights, resnet18
from torchvision.transforms.functional import to_pil_image

folder = Path(sys.argv[1])
torch.manual_seed(0)
to_pil_image(torch.rand(3, 30, 40)).resize((413, 301), Image.BICUBIC).save(folder / "photo.png")

model = resnet18(num_classes=37)
with torch.no_grad():
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # a new one does next to nothing
            module.weight.uniform_(0.5, 1.5)
            module.bias.normal_(0, 0.2)
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.5, 1.5)
    torch.save({"epoch": 1, "state_dict": torch.nn.DataParallel(model).state_dict()}, folder / "resnet18.pth")
    image = ResNet18_Weights.IMAGENET1K_V1.transforms()(Image.open(folder / "photo.png"))
    print(json.dumps(model.cpu().eval()(image[None])[0].tolist()))
