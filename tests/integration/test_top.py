"""stackctl top, as a terminal emulator shows it."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

import pyte
import pytest
from harness import machine, workloads
from stackctl_support import STACKCTL, run

BUSY = r"""
#include <sys/prctl.h>
#define FRAME __attribute__((noinline, noclone))
volatile int sink;
FRAME void hot(void) { for (int i = 0; i < 100000; i++) sink++; }
FRAME void often(void) { for (int i = 0; i < 9; i++) hot(); sink++; }
FRAME void seldom(void) { hot(); sink++; }
int main(void) { prctl(PR_SET_NAME, "a\033[2Jb"); for (;;) often(), seldom(); }
"""


class Terminal:
    def __init__(self, spawn, cleanup, *arguments):
        self.fd, self.inner = pty.openpty()
        cleanup.callback(os.close, self.fd)
        cleanup.callback(os.close, self.inner)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.modes = termios.tcgetattr(self.inner)
        self._screen = pyte.Screen(100, 24)
        self._stream = pyte.ByteStream(self._screen)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.inner)
        env = {**os.environ, "TERM": "linux"}
        self.process = spawn([STACKCTL, "top", *arguments], held=False, env=env, **streams)

    def _text(self):
        while select.select([self.fd], [], [], 0)[0]:
            self._stream.feed(os.read(self.fd, 65536))
        return "\n".join(line.rstrip() for line in self._screen.display)

    def shows(self, pattern, after=""):
        os.write(self.fd, after.encode())
        try:
            return machine.wait_until(lambda: re.search(pattern, self._text()), pattern)
        except AssertionError:
            pytest.fail(f"the terminal lacks {pattern}:\n{self._text()}")


def test_functions_processes_and_callers(daemon, spawn, cleanup):
    busy = spawn([workloads.build_text(BUSY, compiler="gcc")], held=False)
    terminal = Terminal(spawn, cleanup, "--socket", daemon.socket, "--pid", busy.pid, "-F", 997)

    terminal.shows(rf"(100|9\d)\.\d% +{busy.pid}  a\\x1b\[2Jb\n")
    terminal.shows(r"FUNCTION\n +(100|9\d)\.\d% +\S+%  hot  \[native program\]")
    terminal.shows(r"CALLERS OF hot\n +[89]\d\.\d%  often .*\n +\S+%  seldom ", after="\n")
    terminal.shows(r"CALLERS OF hot < seldom\n +\S+%  main ", after="\x1b[B\n")
    terminal.shows(r"paused(.|\n)*FUNCTION\n.*  hot ", after="\x1b[D\x1b[D ")
    terminal.shows(r"stackctl: \d+ samples, 0 lost", after="q")

    assert terminal.process.wait(machine.TIMEOUT) == 0
    assert termios.tcgetattr(terminal.inner) == terminal.modes


def test_without_a_terminal_it_says_what_to_use():
    assert "needs a terminal" in run("top", "--pid", os.getpid(), status=1).stderr
