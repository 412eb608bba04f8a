"""Builds C++ source line by line, with identifiers and comments that are safe whatever text the user gave."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count

from simpler_nb.model.program import SourceLine

_TAKEN = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while
    xor xor_eq std errno stdin stdout stderr linux unix i386 math_errhandling sched_priority
    threadIdx blockIdx blockDim gridDim warpSize dim3 emulator dynamic_shared failure""".split()  # noqa: SIM905
)
# What a header may define (M_PI, NAN, PRId64, cudaSuccess, int32_t, si_pid), and the variables of a launch.
_MAY_BE_DEFINED = re.compile(r"[A-Z][A-Z0-9]*_.*|[A-Z][A-Z0-9]{2}.*|cuda[A-Z].*|.*_t|(si|sa|sigev)_.*|argument\d+")


class Code:
    """Lines of generated code, each with the Python line that it came from."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, SourceLine | None]] = []
        self.source: SourceLine | None = None  # the Python line behind the lines that are being added
        self._depth = 0

    def __str__(self) -> str:
        return "".join(f"{text}\n" for text, _ in self.lines)

    def add(self, *texts: str) -> None:
        """Append lines at the current indentation."""
        for text in texts:
            self.lines += [(("    " * self._depth + line).rstrip(), self.source) for line in text.split("\n")]

    def comment(self, text: str, after: str = "") -> None:
        """Append a `//` comment, on the same line as the code `after`. The text cannot continue onto another line."""
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        self.add(re.sub(r"\?(?=\?)", "? ", f"{after}  // {printable}".lstrip()).rstrip("\\ "))

    def extend(self, other: "Code") -> None:
        """Append all lines of `other`, indented to the current level."""
        self.lines += [("    " * self._depth + text if text else "", source) for text, source in other.lines]

    @contextmanager
    def under(self, head: str, braces: bool = False) -> Iterator[None]:
        """Append the line `head`, and indent whatever is added inside the `with` block as its body."""
        source = self.source
        self.add(f"{head} {{".lstrip() if braces else head)
        self._depth += 1
        yield
        self._depth -= 1
        self.source = source
        if braces:
            self.add("}")


class Identifiers:
    """Hands out distinct identifiers, each as close to the wanted name as is safe."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._used = {*_TAKEN, *reserved}

    def claim(self, wanted: str, may_be_a_macro: bool = False, numbered: bool = False) -> str:
        """Return an unused, valid C++ identifier that is as close to `wanted` as possible.

        A name in the style of a macro is avoided, unless `may_be_a_macro` says that no header defines it. With
        `numbered`, a name that is taken always gets a number.
        """
        formatted = "".join(letter if letter.isascii() else f"u{ord(letter):x}" for letter in wanted)
        name = "_".join(re.findall("[A-Za-z0-9]+", formatted))[:60].rstrip("_")
        if not name[:1].isalpha():
            name = f"v{name}"
        plain = [] if _MAY_BE_DEFINED.fullmatch(name) and not may_be_a_macro else [name]
        suffixed = (f"{name}_{'' if numbered else 'v'}{number}" for number in count(2))
        chosen = next(
            option for option in chain(plain, [] if numbered else [f"{name}_"], suffixed) if option not in self._used
        )
        self._used.add(chosen)
        return chosen
