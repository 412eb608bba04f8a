"""Runs a compiled orchestration in the tracer, and follows what it does."""

from collections.abc import Sequence

from simpler_nb.backends.native import messages
from simpler_nb.backends.native.child import Child, words
from simpler_nb.backends.native.lines import Lines
from simpler_nb.backends.native.names import argument_lines, output_names
from simpler_nb.backends.watchdog import time_limit
from simpler_nb.building.builder import Builder
from simpler_nb.frontends.scene.building import Build
from simpler_nb.frontends.scene.description import Description
from simpler_nb.frontends.scene.transcript import CallSite, Transcript
from simpler_nb.model.errors import SceneError


def trace(
    built: Build, description: Description, builder: Builder, scalars: Sequence[int], clusters: int
) -> Transcript:
    """The builder starts with the orchestration's tensors, and nothing else."""
    request: list[int | str] = [str(built.orchestration), description.entry, description.config_entry]
    request += [builder.rings, clusters, time_limit(), len(builder.buffers)]
    for buffer in builder.buffers:
        request += [messages.DTYPE_NUMBERS[buffer.dtype], len(buffer.shape), *buffer.shape]
    lines = Lines(str(built.orchestration), description.orchestration, description.checkout.folders)
    child = Child([str(built.tracer)])
    try:
        child.send(words(*request, len(scalars), *scalars))
        transcript = Transcript(builder, built.kernels, lambda data: child.send(words(data)))
        _listen(child, transcript, lines, {buffer.name for buffer in builder.buffers})
        transcript.replayed.end()
        print(child.new_output(), end="")
    finally:
        child.end()
    return transcript


def _listen(child: Child, transcript: Transcript, lines: Lines, taken: set[str | None]) -> None:
    while batch := messages.decode(child.receive()):
        lines.learn(address for message in batch if type(message) is messages.Place for address in message.stack)
        for message in batch:
            if isinstance(message, messages.Place):
                transcript.sites.append(_site(tuple(message.stack), lines, taken))
            elif isinstance(message, messages.Unloadable):
                reason = message.reason.partition(": ")[2]
                raise SceneError(f"The orchestration cannot be loaded ({reason}): check its function_name and calls.")
            elif isinstance(message, messages.Finished) or not transcript.follow(message):
                return
    transcript.give_up(0, f"goes on to end its process, which {child.fate()}")


def _site(stack: tuple[int, ...], lines: Lines, taken: set[str | None]) -> CallSite:
    if (source := lines.of(stack)) is None:
        return CallSite(stack)
    text = lines.text_of(source.path)
    added = argument_lines(text, source)
    methods, tagged_at = tuple(method for method, _ in added), tuple(line for _, line in added)
    return CallSite(stack, source, output_names(text, source.line, taken), methods, tagged_at)
