"""Usage: target.py HELPER CASE
Runs on any Python from 3.8. Each case leaves blocks of sizes of their own. Then it prints what Python itself
says of their stacks, and waits to be read."""

import asyncio
import ctypes
import dis
import functools
import inspect
import json
import os
import sys
import threading
import types

HELPER = sys.argv[1]
with_gil, without_gil = ctypes.PyDLL(HELPER), ctypes.CDLL(HELPER)
expected = {}


def names_within(code):
    """Before 3.11, a function's qualified name is loaded after its code. A class has it as a constant."""
    loaded = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_CONST"]
    for inner, following in zip(loaded, loaded[1:]):
        if isinstance(inner, types.CodeType):
            is_function = inner.co_flags & inspect.CO_OPTIMIZED
            yield (inner.co_name, inner.co_firstlineno), following if is_function else inner.co_consts[0]
            yield from names_within(inner)


@functools.lru_cache(maxsize=None)
def names_in(path):
    if not os.path.exists(path):
        return {}
    with open(path, "rb") as file:
        return dict(names_within(compile(file.read(), path, "exec")))


def qualified(code):
    if hasattr(code, "co_qualname"):
        return code.co_qualname
    return names_in(code.co_filename).get((code.co_name, code.co_firstlineno), code.co_name)


def size(label):
    """A size that is always sampled. Call it on the line that allocates."""
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append([qualified(frame.f_code), frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    expected[label] = {"bytes": (16 << 20) + 24 * len(expected) + 8, "stack": stack}
    return expected[label]["bytes"]


def hold(label):
    without_gil.allocate(size(label))


class Shop:
    def __init__(self):
        hold("constructor")

    @property
    def stock(self):
        def count():
            with_gil.allocate(size("with the GIL"))
            without_gil.allocate(size("without the GIL"))
        return sorted([1], key=lambda _: count())

    def __del__(self):
        hold("destructor")


def produce():
    hold("generator")
    try:
        yield
    except KeyError:
        hold("thrown into")
    yield


def delegate():
    yield from produce()


async def fetch():
    await asyncio.sleep(0)
    hold("coroutine")


async def serve():
    await asyncio.gather(asyncio.ensure_future(relay()))


async def relay():
    await fetch()


def descend(depth):
    return hold("deep") if depth == 0 else descend(depth - 1)


def descend_through_c(depth):
    return hold("deep through C") if depth == 0 else list(map(descend_through_c, [depth - 1]))


def größe_計算_𠮷():
    hold("not ASCII")


class Name(str):
    pass


class Hot:
    """Called so often that the interpreter specializes the call."""
    def __init__(self, is_last):
        if is_last:
            hold("specialized")


def stacks():
    Shop().stock
    generator = delegate()
    next(generator)
    generator.throw(KeyError)
    asyncio.run(serve())
    descend(500)
    descend_through_c(100)
    größe_計算_𠮷()
    for i in range(200):
        Hot(i == 199)
    for label, name in [("Latin-1", "/é.py"), ("two bytes", "/計.py"), ("subclass", Name("/<b>\x1b.py"))]:
        exec(compile("hold(label)", "", "exec").replace(co_filename=name), {"hold": hold, "label": label})
    exec("\n" * 70000 + "x = 1\n" * 3000 + "hold('long')", {"hold": hold})
    thread = threading.Thread(target=lambda: hold("thread"))
    thread.start()
    thread.join()
    without_gil.call_back(ctypes.CFUNCTYPE(None)(lambda: hold("callback")))
    without_gil.call_back_in_thread(ctypes.CFUNCTYPE(None)(lambda: hold("foreign thread")))
    without_gil.allocate_deep(size("deep in C"), 3000)
    without_gil.allocate_without_tables(size("no tables"))


def same_native_stack():
    """Long enough in a row for a shortcut, and with code objects that take each other's addresses."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    for i in range(30):
        names = {"libc": libc, "size": size}
        code = f"def made_{i % 3}():{chr(10) * (1 + i % 2)} for n in range(40):"
        code += f" libc.free(libc.malloc(16 << 20)) if n < 39 else libc.malloc(size('made {i}'))"
        exec(compile(code, f"<made {i // 6}>", "exec"), names)
        names[f"made_{i % 3}"]()
        names.clear()


def interpreters():
    """Each starts as the one before did, so its code may have the same addresses and serial numbers."""
    module = __import__("_xxsubinterpreters" if sys.version_info < (3, 13) else "_interpreters")
    for i in range(8):
        interpreter = module.create()
        module.run_string(interpreter, f"import mmap\ndef made_{i}(): mmap.mmap(-1, 1 << 20)\nmade_{i}()")
        module.destroy(interpreter)


def greenlets():
    import greenlet

    def work(depth, label):
        if depth > 0:
            return list(map(work, [depth - 1], [label]))
        main.switch()
        hold(label)

    main = greenlet.getcurrent()
    workers = [greenlet.greenlet(work) for _ in range(3)]
    for i, worker in enumerate(workers):
        worker.switch(i, f"greenlet {i}")
    for worker in workers:
        worker.switch()
    hold("main greenlet")


def forked():
    hold("before the fork")
    if os.fork() != 0:
        os._exit(os.wait()[1] != 0)
    hold("in the child")


def every_line():
    """Stands for each line that some of the standard library runs, with a block from the tracer."""
    import argparse
    import difflib
    import pprint
    lines = set()

    def note_line(frame, event, argument):
        if event == "line":
            line = (qualified(frame.f_code), frame.f_code.co_filename, frame.f_lineno)
            if line not in lines:
                lines.add(line)
                with_gil.allocate(1)
        return note_line

    sys.settrace(note_line)
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, help="how large")
    pprint.pformat(list(difflib.ndiff(parser.format_help().split(), ["size", "larger"])), width=10)
    asyncio.run(asyncio.sleep(0))
    sys.settrace(None)
    expected["lines"] = sorted(lines)


def damaged():
    def words(address, count):
        with_gil.allocate_while_damaged(ctypes.c_void_p(address), count)

    frame, header = sys._getframe(), object.__basicsize__
    code = frame.f_code
    api = ctypes.pythonapi
    api.PyThreadState_Get.restype = ctypes.c_void_p
    is_old = sys.version_info < (3, 11)
    inner = id(frame) if is_old else ctypes.c_void_p.from_address(id(frame) + header + 8).value
    words(api.PyThreadState_Get(), 24)
    words(inner, 14 if is_old else 10)
    words(id(code), types.CodeType.__basicsize__ // 8)
    for part in code.co_filename, code.co_name, getattr(code, "co_linetable", None) or code.co_lnotab:
        words(id(part), header // 8 + 4)
    fields = (ctypes.c_size_t * (types.CodeType.__basicsize__ // 8)).from_address(id(code))
    file_at = id(code) + 8 * list(fields).index(id(code.co_filename))
    with_gil.allocate_after_unmapping(ctypes.c_void_p(file_at), sys.getsizeof(code.co_filename))
    hold("afterwards")


def daemons():
    for _ in range(3):
        threading.Thread(target=lambda: without_gil.allocate_for_ever(), daemon=True).start()


def overflow():
    without_gil.overflow(100)


globals()[sys.argv[2]]()
print(json.dumps({"pid": os.getpid(), "expected": expected}), flush=True)
sys.stdin.read()
