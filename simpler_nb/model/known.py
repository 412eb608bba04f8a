"""Which facts about a program and its run are available. Analyses ask this, and never ask where the run came from."""

from msgspec import Struct


class Known(Struct, frozen=True):
    """The kinds of fact that are available. The defaults describe a Program that is built and run here."""

    edges: bool = True  # and which arguments share a buffer
    scopes: bool = True  # where each one ends
    orchestration: bool = True  # predicates, manual_dep, host accesses, and each buffer's name, shape and first value
    kernels: bool = True  # they can be run, and watched for what they access
    values: bool = True  # some are dumped; the Dump says which
    order: bool = True  # in which the tasks really ran
    times: bool = False  # measured on real cores
    generated: bool = False  # PyPTO made the C++ from the user's Python
    all_chips: bool = True  # false if the run had other chips, which the files do not show


NOTHING_KNOWN = Known(edges=False, scopes=False, orchestration=False, kernels=False, values=False, order=False)
