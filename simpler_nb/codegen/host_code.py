"""Generates the host side of a CUDA source: one C entry point that launches the kernels and checks every CUDA call.

The entry point returns null, or the text of the call that failed. In both cases it frees all its resources.
"""

from collections.abc import Sequence

from simpler_nb.codegen.arithmetic import HELPERS, Arithmetic
from simpler_nb.codegen.code import Code, Identifiers
from simpler_nb.codegen.cuda import THREADS, CudaKernel
from simpler_nb.codegen.emitter import ALIGNMENT, Options, preamble
from simpler_nb.frontends.tile.language.arguments import group_sizes
from simpler_nb.frontends.tile.language.ir import GlobalTensor, Routine

ENTRY = "run_on_device"
_CHECK = """\
static const char *failure(const char *call, cudaError_t status) {
    static thread_local char text[512];
    std::snprintf(text, sizeof text, "%s, from %s", cudaGetErrorString(status), call);
    return text;
}
#define CHECK(call) do { if (cudaError_t failure_status = call) return failure(#call, failure_status); } while (0)

// The resources that are still allocated. If the entry point returns early, the destructor frees them.
struct Held {
    std::set<char *> memory;
    std::set<cudaEvent_t> events;
    std::set<cudaStream_t> streams;
    ~Held() {
        for (cudaStream_t stream : streams) cudaStreamSynchronize(stream);
        for (char *address : memory) cudaFree(address);
        for (cudaEvent_t event : events) cudaEventDestroy(event);
        for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
    }
};
"""
_TAKES = {"cudaMallocAsync": "memory", "cudaEventCreateWithFlags": "events", "cudaStreamCreate": "streams"}
_GIVES_BACK = {"cudaFreeAsync": "memory", "cudaEventDestroy": "events", "cudaStreamDestroy": "streams"}
_RESERVED = ("failure_status", "arguments", "kernel", "host", "host_task", "held", "Held")


class HostCode:
    """Builds a CUDA source file. Add the entry point's statements to `body`, and then call `finish`."""

    def __init__(self, options: Options) -> None:
        self.body = Code()
        self.arithmetic = Arithmetic(device=True)
        self.identifiers = Identifiers([*HELPERS, ENTRY, *_RESERVED])
        self._options = options
        self._kernels: dict[Routine, tuple[str, CudaKernel]] = {}

    def kernel(self, routine: Routine) -> CudaKernel:
        """Return the CUDA kernel for a routine, generating it on first use."""
        if routine not in self._kernels:
            space = self.identifiers.claim(f"{routine.name}_code")
            self._kernels[routine] = space, CudaKernel(routine, self._options, self.arithmetic, "kernel")
        return self._kernels[routine][1]

    def call(self, function: str, *arguments: object) -> None:
        """Write a checked call of a CUDA function, and track any resource that it creates or destroys."""
        self.body.add(f"CHECK({function}({', '.join(map(str, arguments))}));")
        if function in _TAKES:
            self.body.add(f"held.{_TAKES[function]}.insert({str(arguments[0]).removeprefix('&')});")
        elif function in _GIVES_BACK:
            self.body.add(f"held.{_GIVES_BACK[function]}.erase({arguments[0]});")

    def copy(
        self, host: str, device_copy: str, upload: bool, stream: str, width: int, rows: int = 1, pitch: int = 0
    ) -> None:
        """Write an upload or download of `rows` pieces of `width` bytes, which start `pitch` bytes apart."""
        to, source, kind = (
            (device_copy, host, "cudaMemcpyHostToDevice") if upload else (host, device_copy, "cudaMemcpyDeviceToHost")
        )
        if rows == 1:
            self.call("cudaMemcpyAsync", to, source, width, kind, stream)
        else:
            self.call("cudaMemcpy2DAsync", to, pitch, source, pitch, width, rows, kind, stream)

    def launch(self, routine: Routine, arguments: Sequence[str], stream: str) -> None:
        """Write a kernel launch with these device addresses and scalar values.

        The code declares variables, so the caller must put it inside its own braces.
        """
        kernel = self.kernel(routine)
        function = f"{self._kernels[routine][0]}::{kernel.function}"
        addresses = []
        for position, (parameter, value) in enumerate(zip(routine.signature, arguments, strict=True)):
            declared = kernel.parameter_type(position)
            value = f"reinterpret_cast<{declared}>({value})" if isinstance(parameter, GlobalTensor) else value
            self.body.add(f"{declared}argument{position} = {value};")
            addresses.append(f"&argument{position}")
        self.body.add(f"void *arguments[] = {{{', '.join(addresses) or 'nullptr'}}};")
        if kernel.dynamic_bytes:
            self.call(
                "cudaFuncSetAttribute", function, "cudaFuncAttributeMaxDynamicSharedMemorySize", kernel.dynamic_bytes
            )
        grid = f"dim3({', '.join(map(str, kernel.blocks))})"
        self.call("cudaLaunchKernel", function, grid, f"dim3({THREADS})", "arguments", kernel.dynamic_bytes, stream)

    def finish(self, parameters: Sequence[str]) -> Code:
        """Return the whole source: headers, kernels, and the entry point with these parameters."""
        code = preamble(self._options, self.arithmetic, "cstdio", "cstring", "set", "cuda_runtime.h")
        if any(kernel.dynamic_bytes for _, kernel in self._kernels.values()):
            code.add(f"extern __shared__ __align__({ALIGNMENT}) unsigned char dynamic_shared[];", "")
        for space, kernel in self._kernels.values():
            code.add(f"namespace {space} {{")
            code.extend(kernel.code)
            code.add(f"}}  // namespace {space}", "")
        code.add(_CHECK)
        with code.under(f'extern "C" const char *{ENTRY}({", ".join(parameters)})', braces=True):
            code.add("Held held;")
            code.extend(self.body)
            code.add("return nullptr;")
        return code


def cuda_source(routine: Routine, options: Options) -> tuple[Code, str]:
    """Return the CUDA source for one routine, and the name of its entry point.

    The entry point copies the arrays to the device, launches the kernel, and copies back the arrays that it wrote.
    """
    host = HostCode(options)
    body, claim = host.body, host.identifiers.claim
    names = [claim(routine.names[parameter]) for parameter in routine.signature]
    stream = claim("stream")
    sizes = group_sizes(routine.signature)
    device_copies = {group: claim(f"{names[group]}_device") for group in sizes}

    def copy(tensor: GlobalTensor, upload: bool) -> None:
        start, stop = tensor.byte_range
        if stop > start:
            ends = plus(names[tensor.position], start - tensor.offset), plus(device_copies[tensor.group], start)
            host.copy(*ends, upload, stream, stop - start)

    body.add(f"cudaStream_t {stream};")
    host.call("cudaStreamCreate", f"&{stream}")
    for group, device_copy in device_copies.items():
        body.add(f"char *{device_copy};")
        host.call("cudaMallocAsync", f"&{device_copy}", max(sizes[group], 1), stream)
    for tensor in routine.tensors:  # outputs too: the kernel may leave some of their elements as they are
        copy(tensor, upload=True)
    with body.under("", braces=True):
        places = [
            plus(device_copies[p.group], p.offset) if isinstance(p, GlobalTensor) else names[p.position]
            for p in routine.signature
        ]
        host.launch(routine, places, stream)
    for tensor in routine.tensors:
        if tensor in routine.stored:
            copy(tensor, upload=False)
    for device_copy in device_copies.values():
        host.call("cudaFreeAsync", device_copy, stream)
    host.call("cudaStreamSynchronize", stream)
    host.call("cudaStreamDestroy", stream)
    types = [
        "char *" if isinstance(p, GlobalTensor) else f"{host.arithmetic.type(p.dtype)} " for p in routine.signature
    ]
    return host.finish([declared + name for declared, name in zip(types, names, strict=True)]), ENTRY


def plus(pointer: str, offset: int) -> str:
    """Return the C++ expression for a pointer plus a byte offset."""
    return f"{pointer} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else pointer
