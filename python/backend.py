"""The build backend (PEP 517) for pip. The wheel holds the package, and the Go library beside it.

It needs only Go and a C compiler, and no Python package.
"""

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
    """Reads a string, or a list of one string, from pyproject.toml. Python 3.10 has no TOML parser."""
    text = (HERE / "pyproject.toml").read_text()
    (value,) = re.findall(rf"^{name} = (.*)$", text, re.MULTILINE)
    return str(json.loads(value.strip("[]")))


def build_library() -> bytes:
    """Compiles capi/ as a C shared library."""
    if not shutil.which("go"):
        raise SystemExit("Building gaggle needs Go and a C compiler. A wheel that was built elsewhere needs neither.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libgaggle.so")
        flags = ["-buildmode=c-shared", "-buildvcs=false", "-ldflags=-s -w"]
        environment = {**os.environ, "CGO_ENABLED": "1"}
        subprocess.run(["go", "build", *flags, "-o", str(path), "./capi"], cwd=HERE, env=environment, check=True)
        return path.read_bytes()


def metadata() -> str:
    """Returns the wheel's METADATA file."""
    return (
        "Metadata-Version: 2.1\n"
        f"Name: {setting('name')}\n"
        f"Version: {setting('version')}\n"
        f"Summary: {setting('description')}\n"
        f"Requires-Python: {setting('requires-python')}\n"
        f"Requires-Dist: {setting('dependencies')}\n"
    )


def record(files: dict[str, bytes], own_name: str) -> str:
    """Returns the wheel's RECORD file, which lists each file's hash and size, and itself without them."""
    lines = []
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        lines.append(f"{name},sha256={digest},{len(data)}\n")
    lines.append(f"{own_name},,\n")
    return "".join(lines)


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """Writes the wheel, and returns its name."""
    release = f"{setting('name')}-{setting('version')}"
    info = f"{release}.dist-info"
    # The library is loaded by ctypes, so it depends on the platform and not on the version of Python.
    tag = "py3-none-" + re.sub("[-.]", "_", sysconfig.get_platform())

    files = {f"gaggle/{path.name}": path.read_bytes() for path in sorted(HERE.glob("gaggle/*.py"))}
    files["gaggle/py.typed"] = b""
    files["gaggle/libgaggle.so"] = build_library()
    files[f"{info}/METADATA"] = metadata().encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: gaggle\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    files[f"{info}/entry_points.txt"] = b"[torch.distributed.backends]\ngaggle = gaggle.torch:_register\n"
    files[f"{info}/RECORD"] = record(files, f"{info}/RECORD").encode()

    wheel_name = f"{release}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, wheel_name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return wheel_name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise SystemExit("The source of gaggle is its whole checkout. Build a wheel instead.")
