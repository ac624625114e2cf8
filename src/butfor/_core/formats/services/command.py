"""A program that reads CSV on standard input, and writes a line for each row."""

import csv
import io
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import IO, Any

from butfor._core.errors import InputError
from butfor._core.formats.services.cells import Columns, choose_output
from butfor._core.formats.services.retry import RetryPolicy, TransientError
from butfor._core.formats.services.service import Settings, command_line
from butfor._core.runtime.files import decode

MAX_OUTPUT_BYTES = 256 * 2**20

_TRY_AGAIN = 75  # EX_TEMPFAIL
_QUOTED_BYTES = 2_000
_SHORTEST_SECRET = 8


class Command:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.retry = settings, RetryPolicy(settings)
        self._words = command_line(settings.address)

    def ask(self, columns: Columns) -> list[Any]:
        rows, table = list(zip(*columns.values(), strict=True)), io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerows([columns, *rows])
        printed = self.retry.call(lambda: self._run(table.getvalue().encode()))
        try:
            lines = [line for line in csv.reader(io.StringIO(printed, newline=None)) if line]
        except csv.Error as error:
            raise InputError(f"did not write CSV: {error}.") from None
        lines = [[field.strip() for field in line] for line in lines]
        if len(lines) == len(rows) + 1:
            header, *lines = lines
            place = header.index(choose_output(header, self._settings.output))
            lines = [line[place : place + 1] for line in lines]
        for kind in (int, float):
            with suppress(ValueError):
                return [[kind(field) for field in line] for line in lines]
        return lines

    def _run(self, table: bytes) -> str:
        self.retry.pace()
        # Files, not pipes: nothing waits on a program that reads little, or that leaves a child.
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            given.write(table)
            given.seek(0)
            status = self._wait(given, out, err)
            if status:
                cause = f"ended with status {status}{self._last_words(err)}."
                raise TransientError(cause) if status == _TRY_AGAIN else InputError(cause)
            out.seek(0)
            return decode(out.read(MAX_OUTPUT_BYTES))

    def _wait(self, given: IO[bytes], out: IO[bytes], err: IO[bytes]) -> int:
        try:
            process = subprocess.Popen(
                self._words, stdin=given, stdout=out, stderr=err, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"cannot be run: {error.strerror}.") from None
        try:
            step = min(0.2, self._settings.timeout)
            for _ in range(round(self._settings.timeout / step)):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(step)
                if max(os.fstat(file.fileno()).st_size for file in (out, err)) > MAX_OUTPUT_BYTES:
                    raise InputError(f"wrote over {MAX_OUTPUT_BYTES // 2**20} MB.")
                if process.returncode is not None:
                    return process.returncode
            raise TransientError(f"gave no answer in {self._settings.timeout:g} s.")
        finally:
            if process.poll() is None:
                if os.name == "posix":
                    os.killpg(process.pid, signal.SIGKILL)  # its own session, with its children
                process.kill()
                process.wait()

    def _last_words(self, err: IO[bytes]) -> str:
        err.seek(max(0, os.fstat(err.fileno()).st_size - _QUOTED_BYTES))
        last = ["", *decode(err.read()).strip().splitlines()][-1]
        for word in self._words[1:]:
            for part in (word, word.partition("=")[2]):
                if len(part) >= _SHORTEST_SECRET and not os.path.exists(part):  # noqa: PTH110
                    last = last.replace(part, "***")
        return last and ": " + "".join(filter(str.isprintable, last)).rstrip(".")
