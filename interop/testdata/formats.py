"""Usage: formats.py DIR. Rewrites Gaggle's safetensors file, and adds PyTorch's roundings."""

import sys
from pathlib import Path

from safetensors.torch import load_file, save_file

folder = Path(sys.argv[1])
tensors = load_file(folder / "ours.safetensors")
tensors["float16 rounded"] = tensors["float32"].half()
tensors["bfloat16 rounded"] = tensors["float32"].bfloat16()
save_file(tensors, folder / "theirs.safetensors")
