"""Train a ResNet-18 on all but the last of make_photos.py's shards, and score it on that one.

Usage: learn_torch.py FOLDER EPOCHS IMAGE_SIZE
"""

import io
import json
import sys
from pathlib import Path

import torch
import webdataset
from allocator import require_jemalloc
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.models import resnet18

BATCH = 32


class Photos(Dataset):
    """The shards' JPEG files, held in memory and decoded on each read."""

    def __init__(self, shards: list[str], crops: list[object]) -> None:
        samples = webdataset.WebDataset(shards, shardshuffle=False)
        self.samples = [(sample["jpg"], int(sample["cls"])) for sample in samples]
        normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.transform = transforms.Compose([*crops, transforms.ToTensor(), normalise])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, i: int) -> tuple[torch.Tensor, int]:
        jpeg, label = self.samples[i]
        return self.transform(Image.open(io.BytesIO(jpeg))), label


def train(photos: Photos, epochs: int) -> torch.nn.Module:
    batches = DataLoader(photos, batch_size=BATCH, shuffle=True)
    classes = 1 + max(label for _, label in photos.samples)
    model = resnet18(num_classes=classes).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(batches))
    for _ in range(epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    return model


def accuracy(model: torch.nn.Module, photos: Photos) -> float:
    model.eval()
    correct = 0
    with torch.inference_mode():
        for images, labels in DataLoader(photos, batch_size=BATCH):
            correct += int((model(images).argmax(1) == labels).sum())
    return correct / len(photos)


def main(folder: Path, epochs: int, image_size: int) -> None:
    require_jemalloc()
    torch.manual_seed(0)
    shards = sorted(map(str, folder.glob("*.tar")))
    training = Photos(shards[:-1], [transforms.RandomResizedCrop(image_size), transforms.RandomHorizontalFlip()])
    unseen = Photos(shards[-1:], [transforms.Resize(round(image_size * 8 / 7)), transforms.CenterCrop(image_size)])

    model = train(training, epochs)
    print(json.dumps({"peer": "pytorch", "case": "learn", "accuracy": accuracy(model, unseen)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), epochs=int(sys.argv[2]), image_size=int(sys.argv[3]))
