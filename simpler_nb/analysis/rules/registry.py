"""The registry of rules. To add a kind of finding, write a subclass of Diagnostic and list it here."""

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.rules import (
    arguments,
    blocks,
    failures,
    false_edges,
    lifetimes,
    outputs,
    races,
    recordings,
    unwritten,
)

_IN_ORDER: tuple[type[Diagnostic], ...] = (  # among findings of equal rank, an earlier rule's come first
    arguments.Signature,
    arguments.WrongCore,
    arguments.InputWrite,
    blocks.RaceBetweenBlocks,
    arguments.UndeclaredRead,
    arguments.PaddingRead,
    blocks.CacheLine,
    blocks.BlockWait,
    recordings.Frozen,
    lifetimes.UseAfterScope,
    lifetimes.UnretainedUse,
    unwritten.UnwrittenRead,
    unwritten.LostWrite,
    unwritten.UnreadOutput,
    failures.KernelError,
    failures.OutsideView,
    failures.Fault,
    failures.Unfinished,
    failures.ContradictedEdge,
    races.ReadAfterWrite,
    races.WriteAfterRead,
    races.WriteAfterWrite,
    races.HostRace,
    outputs.UnwrittenOutput,
    outputs.WrongOutput,
    false_edges.FalseEdge,
)
RULES = {rule.name: rule for rule in _IN_ORDER}
