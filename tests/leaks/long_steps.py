"""A scan at each instruction of malloc and free finds no loss."""

import ctypes
import json
import os
import platform
import signal

import pytest

SINGLESTEP, GETREGS, DETACH, SYSCALL, SEIZE = 9, 12, 17, 24, 0x4206
ORIG_RAX, RIP, GETPPID = 15, 16, 110


def ptrace(request, pid, data=0):
    assert ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (request, pid, 0, data))) == 0


def advance(pid, request):
    """Gives the registers at the next stop that the request itself causes."""
    registers = (ctypes.c_ulong * 27)()
    while True:
        ptrace(request, pid)
        if os.waitpid(pid, 0)[1] >> 8 == signal.SIGTRAP:
            ptrace(GETREGS, pid, ctypes.addressof(registers))
            return registers


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads the registers of x86-64")
@pytest.mark.parametrize("size, options", [(100, ""), (100, "guard_bytes=1"), (100_000, ""), (5_000_000, "")])
def test_no_instruction_loses_a_block(size, options, started, leaks, program):
    with started(program("leaks_hosts"), "cycling", size, options="sample_bytes=0," + options,
                 status=-signal.SIGKILL) as process:
        pid, seen, losing = process.pid, set(), []
        process.send_signal(signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)
        ptrace(SEIZE, pid)
        os.waitpid(pid, 0)
        while advance(pid, SYSCALL)[ORIG_RAX] != GETPPID:
            pass
        while (registers := advance(pid, SINGLESTEP))[ORIG_RAX] != GETPPID or len(seen) < 10:
            if registers[RIP] not in seen:
                seen.add(registers[RIP])
                ptrace(DETACH, pid)
                done = leaks(pid, "--json")
                assert done.returncode == 0, (done.stderr, process.poll())
                if json.loads(done.stdout)["leaks"]["lost_blocks"]:
                    losing.append(hex(registers[RIP]))
                ptrace(SEIZE, pid)
                os.waitpid(pid, 0)
        process.kill()
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert losing == [] and len(seen) > 50
