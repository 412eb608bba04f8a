"""Makes the copies of pto-isa's instruction headers that kernels are compiled against: each instruction gets a probe.

pto-isa has a hook of its own, but many overloads lack it, and it does not give the names of the operands.
"""

import json
import re
from pathlib import Path

HEADERS = ("pto/common/pto_instr.hpp", "pto/comm/pto_comm_inst.hpp")
_INSTRUCTION = re.compile(r"^PTO_INST\b[^;{}()]*?\b(\w+)\s*\(([^;{}]*?)\)\s*\{", re.MULTILINE)
_PRODUCT = re.compile(
    r"^( +)((?:MAP_INSTR_IMPL\w*\(\s*)?T(?:MATMUL|GEMV)\w*\b(?:,|(?<=_IMPL))[^;{}#\\]*;)$", re.MULTILINE
)
_PARAMETER = re.compile(r"(?<=[\s&*])(?<!\.\.\.\s)(\w+)\s*(?:=[^,]*)?(?:,|$)")


def instrumented_headers(isa: Path) -> dict[str, str]:
    """By their path on the include path. Lines keep their numbers and their file."""
    originals = {name: isa / "include" / name for name in HEADERS}
    return {
        name: f"#include <snb_instrument.hpp>\n#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{text}"
        for name, path in originals.items()
        if path.exists() and (text := with_probes(path.read_text()))
    }


def with_probes(header: str) -> str:
    def probed(match: re.Match[str]) -> str:
        names = _PARAMETER.findall(re.sub(r"<[^<>]*>", "", match[2]).strip())
        return f"{match[0]} SNB_PROBE({', '.join([json.dumps(match[1]), json.dumps(' '.join(names)), *names])})"

    return _INSTRUCTION.sub(probed, _PRODUCT.sub(r"\1snb::unwatched([&]() SNB_FLAT { \2 });", header))
