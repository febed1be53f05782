"""Work in child processes, and on daemon threads, which the program's end doesn't wait for."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any

REQUESTS_AT_ONCE = 8


def start_module(name: str, **options: Any) -> subprocess.Popen[Any]:
    """Run one of our modules with the imports of this process, and pipe its output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        stdout=subprocess.PIPE,
        **options,
    )


def in_background[T](function: Callable[..., T], *arguments: Any, **named: Any) -> Future[T]:
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments, **named))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def side_by_side[A, T](
    function: Callable[[A], T], items: Iterable[A], at_once: int = REQUESTS_AT_ONCE
) -> list[T]:
    """Map over the items. After a failure none is begun, and it is raised once the rest end."""
    waiting = deque(enumerate(items))
    results: dict[int, T] = {}
    taking = threading.Lock()

    def work() -> None:
        try:
            while True:
                with taking:
                    if not waiting:
                        return
                    index, item = waiting.popleft()
                results[index] = function(item)
        finally:
            with taking:
                waiting.clear()

    for worker in wait([in_background(work) for _ in range(min(at_once, len(waiting)))]).done:
        worker.result()
    return [results[index] for index in range(len(results))]
