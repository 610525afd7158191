"""Builds the wheel for pip: the package, and the Go library beside it. It needs only Go and a C compiler."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent


def setting(name: str) -> str:
    """Reads a line of pyproject.toml, for which Python 3.10 has no parser."""
    (value,) = re.findall(rf"^{name} = (.*)$", (HERE / "pyproject.toml").read_text(), re.MULTILINE)
    return str(json.loads(value.strip("[]")))


def library() -> bytes:
    if not shutil.which("go"):
        raise SystemExit("Building gaggle needs Go and a C compiler. A wheel that was built elsewhere needs neither.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libgaggle.so")
        command = ["go", "build", "-buildmode=c-shared", "-buildvcs=false", "-ldflags=-s -w", "-o", str(path), "./capi"]
        subprocess.run(command, cwd=HERE, env={**os.environ, "CGO_ENABLED": "1"}, check=True)
        return path.read_bytes()


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    release = f"{setting('name')}-{setting('version')}"
    tag = "py3-none-" + re.sub("[-.]", "_", sysconfig.get_platform())
    fields = {"Name": "name", "Version": "version", "Summary": "description"}
    fields |= {"Requires-Python": "requires-python", "Requires-Dist": "dependencies"}
    metadata = "Metadata-Version: 2.1\n" + "".join(f"{field}: {setting(name)}\n" for field, name in fields.items())
    info = f"{release}.dist-info"
    files = {f"gaggle/{path.name}": path.read_bytes() for path in sorted(HERE.glob("gaggle/*.py"))} | {
        "gaggle/py.typed": b"",
        "gaggle/libgaggle.so": library(),
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: gaggle\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
    }
    record = "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(Path(wheel_directory, f"{release}-{tag}.whl"), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return f"{release}-{tag}.whl"


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise SystemExit("The source of gaggle is its whole checkout. Build a wheel instead.")
