"""How answers travel to the browser: arrays as typed bytes, and the likely answers gathered within a budget."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from simpler_nb.display.debugger.session import Request, Session, request_key


def packed(value: Any, store: Callable[[bytes], object] = bytes) -> Any:
    """Each array becomes {"dtype": ..., "data": store(its bytes)}."""
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str[1:], "data": store(value.tobytes())}
    if isinstance(value, dict):
        return {key: packed(item, store) for key, item in value.items()}
    return [packed(item, store) for item in value] if isinstance(value, list | tuple) else value


def size_of(value: Any) -> int:
    """Roughly, in bytes."""
    if isinstance(value, dict):
        return sum(len(key) + 4 + size_of(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return 2 + sum(map(size_of, value))
    return value.nbytes + 30 if isinstance(value, np.ndarray) else len(value) + 3 if isinstance(value, str) else 8


class Answers:
    """Answers by request key. `left_out` counts, by the request's name, those that did not fit."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.by_key: dict[str, dict[str, Any]] = {}
        self.left_out: Counter[str] = Counter()

    def add(self, requests: Iterable[Request], room: float = math.inf, seconds: float = math.inf) -> float:
        """Stops working out answers at the first that does not fit. Returns the room that is left."""
        deadline, full = time.monotonic() + seconds, False
        for key, request in {request_key(request): request for request in requests}.items():
            if key in self.by_key:
                continue
            answer = None if full or time.monotonic() > deadline else self._session.answer(request)
            if answer is None or (size := size_of(answer)) > room:
                self.left_out[request[0]] += 1
                full = answer is None or size < room * 4  # one large tensor does not keep out the small ones after it
            else:
                self.by_key[key], room = answer, room - size
        return room

    def task_requests(self, tasks: Iterable[int]) -> Iterator[Request]:
        for task in tasks:
            yield ["task", task]
            yield from (["edge", producer, task] for producer in self._session.program.tasks[task].producers[:16])

    def tensor_requests(self) -> Iterator[Request]:
        """The values of the tasks that have an answer."""
        for key, answer in list(self.by_key.items()):
            for position, arg in enumerate(answer["args"] if key.startswith('["task",') else ()):
                yield from (["tensor", *moment] for _, moment in arg["changes"])
                yield from (["tensor", json.loads(key)[1], position, stage, 0] for stage in arg["stages"])
