"""Train a ResNet-18 on all but the last of make_photos.py's shards, and score it on that. Usage: learn_torch.py FOLDER EPOCHS SIDE"""
import io
import json
import sys
from pathlib import Path

import torch
import webdataset
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.models import resnet18


class Photos(Dataset):
    def __init__(self, shards: list[str], steps: list[object]) -> None:
        self.samples = [(s["jpg"], int(s["cls"])) for s in webdataset.WebDataset(shards, shardshuffle=False)]
        normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), normalise])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, i: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.open(io.BytesIO(self.samples[i][0]))), self.samples[i][1]


shards, epochs, side = sorted(map(str, Path(sys.argv[1]).glob("*.tar"))), int(sys.argv[2]), int(sys.argv[3])
torch.manual_seed(0)
training = Photos(shards[:-1], [transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip()])
unseen = Photos(shards[-1:], [transforms.Resize(round(side * 8 / 7)), transforms.CenterCrop(side)])
batches = DataLoader(training, batch_size=32, shuffle=True)
net = resnet18(num_classes=1 + max(label for _, label in training.samples)).to(memory_format=torch.channels_last)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(batches))
for _ in range(epochs):
    for images, labels in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()
        schedule.step()
with torch.inference_mode():
    right = sum(int((net.eval()(images).argmax(1) == labels).sum()) for images, labels in DataLoader(unseen, batch_size=32))
print(json.dumps({"peer": "pytorch", "case": "learn", "accuracy": right / len(unseen)}))
