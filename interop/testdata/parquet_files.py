"""Usage: parquet_files.py DIR writes Parquet files to DIR with pyarrow and datasets, and prints what each must read as.

parquet_files.py --fixtures DIR rewrites the small files that the Go-only tests read.
"""

import hashlib
import io
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

NAMES = ["red", "green", "blue"]
IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
random = np.random.default_rng(0)


def png(label: int, side: int = 8) -> bytes:
    pixels = random.integers(64, size=(side, side, 3), dtype="u1")
    pixels[..., label] += 160
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def table(images: list[bytes], labels: list[int], names: list[str] = NAMES) -> pa.Table:
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    cells = pa.array([{"bytes": image, "path": f"{i}.png"} for i, image in enumerate(images)], IMAGE)
    columns = {"tags": [[i, i] for i in labels], "image": cells, "label": pa.array(labels, pa.int64())}
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def deltas(image_encoding: str) -> dict[str, Any]:
    encodings = {"image.bytes": image_encoding, "label": "DELTA_BINARY_PACKED"}
    return {"use_dictionary": False, "column_encoding": encodings}


def expect(images: list[bytes], labels: list[int], names: list[str] | None = NAMES) -> dict[str, Any]:
    return {"Digests": [hashlib.sha256(image).hexdigest() for image in images], "Classes": labels, "Labels": names}


def layouts(out: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    labels = random.integers(3, size=300).tolist()
    labels[100:140] = [1] * 40
    images = [png(label) for label in labels]
    images[100:140] = [images[100]] * 40
    encodings = {
        "dictionary": {},
        "outgrown": {"dictionary_pagesize_limit": 2000, "write_page_index": True, "write_page_checksum": True},
        "plain": {"use_dictionary": False, "write_statistics": False},
        "lengths": deltas("DELTA_LENGTH_BYTE_ARRAY"),
        "prefixes": deltas("DELTA_BYTE_ARRAY"),
    }
    for codec, version, name in itertools.product(["none", "snappy", "gzip", "zstd"], ["1.0", "2.0"], encodings):
        path = out / f"{codec} {version} {name}.parquet"
        pages = {"data_page_size": 3000, "write_batch_size": 16} if name in ("outgrown", "plain") else {}
        options = {"compression": codec, "data_page_version": version, **pages, **encodings[name]}
        pq.write_table(table(images, labels), path, row_group_size=170, **options)
        yield path.name, expect(images, labels)

    # One page that is too large for memory and for snappy's window, of bytes that compress in part.
    large = [random.bytes(200_000) + random.bytes(700) * 300 for _ in range(50)]
    pq.write_table(table(large, labels[:50]), out / "large.parquet")
    yield "large.parquet", expect(large, labels[:50])


def columns(out: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    labels = [2, 0, 1, 2]
    images = [png(label) for label in labels]
    for dtype in "int8", "uint8", "int16", "uint32", "uint64":
        pq.write_table(pa.table({"img": images, "labels": pa.array(labels, dtype)}), out / f"{dtype}.parquet")
        yield f"{dtype}.parquet", expect(images, labels, None)

    schema = pa.schema([pa.field("photo", pa.large_binary(), False), pa.field("Label", pa.large_string(), False)])
    pq.write_table(pa.table([images, ["cba"[i] for i in labels]], schema=schema), out / "required.parquet")
    yield "required.parquet", expect(images, [2 - i for i in labels], list("abc"))

    categories = pa.DictionaryArray.from_arrays(labels, ["a", "b", "c", "unused"])
    pq.write_table(pa.table({"image": images, "label": categories}), out / "categories.parquet")
    yield "categories.parquet", expect(images, labels, list("abc"))

    (out / "beside.png").write_bytes(images[1])
    cells = [{"bytes": None if i == 1 else image, "path": "beside.png"} for i, image in enumerate(images)]
    pq.write_table(pa.table({"image": pa.array(cells, IMAGE), "label": labels}), out / "paths.parquet")
    yield "paths.parquet", expect(images, labels, None)

    whole = table(images, labels)
    with pq.ParquetWriter(out / "gaps.parquet", whole.schema) as writer:
        for start, length in (0, 0), (0, 1), (1, 0), (1, 3), (4, 0):
            writer.write_table(whole.slice(start, length))
    yield "gaps.parquet", expect(images, labels)

    for name, refused, options, refusal in [
        ("empty", whole.slice(0, 0), {}, "has no rows"),
        ("withheld", table(images, [-1] * 4), {}, "row 0 has no label"),
        ("null", pa.table({"image": images, "label": [0, 1, None, 0]}), {}, "row 2 has no label"),
        ("unlisted", table(images, [0, 1, 2, 3]), {}, "row 3 has the label 3, expected 0 to 2"),
        ("two images", pa.table({"a": images, "b": images, "label": labels}), {}, "--image-field"),
        ("two labels", pa.table({"img": images, "fine": labels, "coarse": labels}), {}, "--label-field"),
        ("lists", pa.table({"img": images, "labels": [[i] for i in labels]}), {}, "no column of labels"),
        ("brotli", whole, {"compression": "brotli"}, "BROTLI compression is not supported"),
    ]:
        pq.write_table(refused, out / f"{name}.parquet", **options)
        yield f"{name}.parquet", {"Refusal": refusal}


def repository(out: Path) -> None:
    """Writes splits as a repository on the Hub has them. One file lists its classes in another order."""
    import datasets

    (out / "data").mkdir(parents=True)
    (out / "README.md").write_text("# Colours\n")
    for name, rows, names in [
        ("train-00000-of-00002", 90, NAMES),
        ("train-00001-of-00002", 60, NAMES[::-1]),
        ("test-00000-of-00001", 30, NAMES[1:] + NAMES[:1]),
    ]:
        features = datasets.Features({"image": datasets.Image(), "colour": datasets.ClassLabel(names=names)})
        images = [{"bytes": png(i % 3, 28), "path": None} for i in range(rows)]
        split = datasets.Dataset.from_dict({"image": images, "colour": [NAMES[i % 3] for i in range(rows)]}, features)
        split.to_parquet(out / "data" / f"{name}.parquet", batch_size=16)


def fixtures(out: Path) -> None:
    """Each has the same six rows."""
    labels = [0, 1, 2, 2, 1, 0]
    rows = table([png(label, 2) for label in labels], labels)
    for codec, options in {
        "snappy": {},
        "none": {"data_page_version": "2.0", **deltas("DELTA_BYTE_ARRAY")},
        "zstd": {"use_dictionary": False, "write_page_checksum": True},
        "gzip": {"data_page_version": "2.0"},
    }.items():
        options |= {"compression": codec, "write_statistics": ["label"], "store_schema": False}
        with pq.ParquetWriter(out / f"{codec}.parquet", rows.schema, **options) as writer:
            writer.write_table(rows, 4)
            writer.add_key_value_metadata(rows.schema.metadata)


folder = Path(sys.argv[-1])
if sys.argv[1] == "--fixtures":
    fixtures(folder)
else:
    repository(folder / "repository")
    print(json.dumps(dict(itertools.chain(layouts(folder), columns(folder)))))
