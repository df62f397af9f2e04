"""The processes that make the calls. Whatever becomes of them, the run goes on with new ones."""

import contextlib
import multiprocessing
import multiprocessing.connection
import signal
import tempfile
import time
from pathlib import Path
from typing import Any

from . import worker

Answer = dict[str, Any]

# Starting includes compiling the adapter, or setting up HCCL's links.
_START_SECONDS = 900
_CALL_SECONDS = 120
_KEPT_OUTPUT = 4000
# From the worst. A rank that hangs may only be waiting for one that failed.
_ENDINGS = ("faulty", "lacking", "died", "raised", "hung", "passed")


class Crews(contextlib.AbstractContextManager["Crews"]):
    def __init__(self) -> None:
        self._crew: _Crew | None = None

    def __exit__(self, *_: object) -> None:
        self._dismiss()

    def describe_runtime(self) -> Answer:
        self._crew = _Crew(ranks=0)
        [answer] = self._crew.ask(worker.DESCRIBE)
        if "setting" not in answer:
            raise RuntimeError(f"the device does not start: {answer['error']}")
        return dict(answer["setting"])

    def observe(self, code: str, ranks: int, alone: bool, should_pass: bool) -> Answer:
        if alone or (self._crew is not None and self._crew.ranks != ranks):
            self._dismiss()
        crew = self._crew = self._crew or _Crew(ranks)
        may_be_spoilt = crew.has_failed
        answers = crew.ask(code)
        worst = min(answers, key=lambda answer: _ENDINGS.index(answer["ending"]))
        found = [answer["found"] for answer in answers if answer.get("found") is not None]
        observation = {
            "ending": worst["ending"],
            "error": worst["error"],
            "output": crew.new_output()[-_KEPT_OUTPUT:],
            "found": sorted({rule for rules in found for rule in rules}) if found else None,
        }
        crew.has_failed |= worst["ending"] != "passed"
        is_doubtful = (
            should_pass and may_be_spoilt and worst["ending"] in ("raised", "died", "hung")
        )
        is_lost = not all(answer.get("is_healthy") for answer in answers)
        if alone or is_lost or is_doubtful or (ranks and crew.has_failed):
            self._dismiss()
        # A card may keep an earlier call's error, so only a new process is believed.
        return self.observe(code, ranks, alone, should_pass) if is_doubtful else observation

    def _dismiss(self) -> None:
        if self._crew is not None:
            self._crew.end()
        self._crew = None


class _Crew:
    """One process, or the ranks of one group."""

    def __init__(self, ranks: int) -> None:
        self.ranks, self.has_failed = ranks, False
        self._folder = tempfile.TemporaryDirectory(prefix="torch-npu-go-")
        output = Path(self._folder.name, "output")
        self._output = output.open("a+", encoding="utf-8", errors="replace")
        self._members = {}
        # Forking spares each process the import of torch.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch_npu_go", worker.__name__])
        for rank in range(max(ranks, 1)):
            ours, theirs = context.Pipe()
            process = context.Process(
                target=worker.serve, args=(theirs, rank, ranks, output), daemon=True
            )
            process.start()
            theirs.close()
            self._members[ours] = process
        self._started = self._collect(_START_SECONDS)

    def ask(self, request: str) -> list[Answer]:
        if any(answer["ending"] != "passed" for answer in self._started):
            return self._started
        for connection in self._members:
            with contextlib.suppress(OSError):  # it has died, which _collect finds
                connection.send(request)
        return self._collect(_CALL_SECONDS)

    def new_output(self) -> str:
        return self._output.read()

    def end(self) -> None:
        for connection, process in self._members.items():
            process.kill()
            process.join()
            connection.close()
        self._output.close()
        self._folder.cleanup()

    def _collect(self, seconds: float) -> list[Answer]:
        answers: dict[object, Answer] = {}
        deadline = time.monotonic() + seconds
        while waiting := [connection for connection in self._members if connection not in answers]:
            ready = multiprocessing.connection.wait(waiting, deadline - time.monotonic())
            for connection in (connection for connection in waiting if connection in ready):
                answers[connection] = self._receive(connection)
                if answers[connection]["ending"] != "passed":
                    # Its peers may wait for it for ever, and would add nothing.
                    deadline = min(deadline, time.monotonic() + 1)
            if not ready:
                hung = {"ending": "hung", "error": f"no answer within {seconds} s"}
                answers |= dict.fromkeys(waiting, hung)
        return list(answers.values())

    def _receive(self, connection: Any) -> Answer:
        try:
            return dict(connection.recv())
        except (EOFError, OSError):
            process = self._members[connection]
            process.join(_CALL_SECONDS)
            code = process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return {"ending": "died", "error": cause}
