"""Which lines of a kernel only one side compiles. This needs a preprocessor, but no upstream."""

import shutil

import pytest

from simpler_nb.frontends.scene.branches import KernelText

STUBS_DCCI = """#include <pto/pto-inst.hpp>
#ifdef PTO_CPUSTUB_HPP
#define dcci(...) \\
    do {} while (0)
#endif
void store(float *out) { *out = 1; %s }
"""


@pytest.fixture
def branches_of(tmp_path):
    if not (compiler := shutil.which("g++")):
        pytest.skip("g++ is not on PATH")

    def read(code, is_for_device):
        source, library = tmp_path / "kernel.cpp", tmp_path / "kernel.so"
        source.write_text(code)
        library.write_bytes(b"")
        text = KernelText([compiler], str(source), [], [], (["-D__CPU_SIM"], ["-D__CCE_AICORE__=1"]))
        return text.branches(is_for_device, library)

    return read


@pytest.mark.parametrize(("call", "is_hidden"), [("dcci(out, 0);", True), ("", False)])
def test_a_stub_for_dcci_hides_nothing_in_a_kernel_that_never_calls_it(branches_of, call, is_hidden):
    assert branches_of(STUBS_DCCI % call, False).hides_dcci == is_hidden


@pytest.mark.parametrize(("line", "may_cure"), [("wait_flag_dev(1);", True), ("count += 2;", False)])
def test_only_a_branch_with_flags_or_instructions_may_cure_other_lines(branches_of, line, may_cure):
    branches = branches_of(f"#ifdef __CPU_SIM\ncount++;\n#else\n{line}\n#endif\n", False)
    assert [str(each) for each in (*branches.simulator_only, *branches.device_only)] == ["kernel.cpp:2", "kernel.cpp:4"]
    assert branches.may_cure([]) == may_cure
