"""Prints the names of the files that Ray would upload from a folder."""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

from ray._private.ray_constants import get_runtime_env_default_excludes
from ray._private.runtime_env.packaging import create_package

with tempfile.TemporaryDirectory() as folder:
    package = Path(folder) / "package.zip"
    create_package(sys.argv[1], package, include_gitignore=True, excludes=get_runtime_env_default_excludes())
    with zipfile.ZipFile(package) as archive:
        print(json.dumps(sorted(name for name in archive.namelist() if not name.endswith("/"))))
