"""Opening and checking real captures, from the folder that SIMPLER_NB_CORPUS names."""

import gzip
import json
import tempfile
from pathlib import Path

import simpler_nb as snb
from tests.bench.measure import Row, peak_bytes, ratio, real_capture
from tests.formats.mutants import first_group_hits
from tests.hangs.logs import FULL_HEAP


def load_and_check(path):
    return snb.load(path).check()


def huge_dump_row(records=512, elements=1 << 20):
    """A sparse file stands in for 2 GB of tensors."""
    with tempfile.TemporaryDirectory() as folder:
        nbytes = 4 * elements
        row = {"arg_index": 0, "stage": "after_completion", "role": "output", "dtype": "FLOAT32", "shape": [elements]}
        listed = [row | {"task_id": n, "bin_offset": n * nbytes, "bin_size": nbytes} for n in range(records)]
        Path(folder, "args_dump.json").write_text(json.dumps({"args": listed}))
        with Path(folder, "args.bin").open("wb") as payloads:
            payloads.write(b"\x01")
            payloads.truncate(records * nbytes)
        before = bytes_read()
        assert snb.load(folder).dump[records // 2].value.nbytes == nbytes
        read = bytes_read() - before
    return Row("Bytes read to show one 4 MB tensor of a 2 GB dump", f"{read / 1e6:.1f} MB", read / nbytes, 2)


def huge_log_rows():
    with tempfile.TemporaryDirectory() as folder, (path := Path(folder, "run.log")).open("w") as log:
        log.writelines(["[INFO] poll: thread 3 saw 12 cores of 24\n" * 25_000] * 1000)
        print(FULL_HEAP, file=log, flush=True)

        def read_lines():
            with path.open() as lines:
                return sum(1 for _ in lines)

        yield ratio(
            "`load` and `check` of a 1 GB log, against reading its lines",
            lambda: load_and_check(path),
            read_lines,
            repeats=1,
        )
        yield Row("The same", "peak of the process", peak_bytes(load_and_check, path)[0] / 1e6, 1000, "MB")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def rows():
    for name, turns, limit in (("paged_attention_65k", 3, 3), ("qwen3_14b_decode", 15, 4)):
        if path := real_capture(name):
            with tempfile.TemporaryFile("w+") as plain:
                plain.write(gzip.decompress((path / "deps.json.gz").read_bytes()).decode())

                def parse(plain=plain):
                    plain.seek(0)
                    return json.load(plain)

                yield ratio(
                    f"`load` and `check` of `{name}`, against `json.load`",
                    lambda p=path: load_and_check(p),
                    parse,
                    limit=limit,
                    repeats=turns,
                )
            yield Row("The same", "peak of the process", peak_bytes(load_and_check, path)[0] / 1e6, 1000, "MB")
    if path := real_capture("qwen3_14b_decode"):
        hits = list(first_group_hits(snb.load(path)._execution.program, tries=300))
        what = "Of 300 edges deleted from `qwen3_14b_decode`, those that expose a race which then comes first"
        yield Row(what, f"{sum(hits)} of {len(hits)}", 100 * sum(hits) / len(hits), unit="%")
    yield huge_dump_row()
    yield from huge_log_rows()
