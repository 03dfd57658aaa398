"""The Python side of the `python` tool: a template process that forks one confined worker for each call.

The template runs only this file and installed packages. It never sees a call's code or output, so nothing
passes from one call to the next. Errand's start-up waits for it, so it imports as little as it can up front.
"""

# Running code, and reporting whatever it raises, is this file's job.
# ruff: noqa: S102, S112, BLE001

from __future__ import annotations

import _ast
import _socket
import ctypes
import gc
import io
import os
import resource
import select
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, BinaryIO

    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

SOURCE_NAME = "<code>"
SIGKILL = 9
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 22, 38
SECCOMP_MODE_FILTER = 2
SYS_LANDLOCK_RESTRICT_SELF = 446
MAX_FIGURES = 8
CPU_SECONDS, MEMORY_BYTES, DISK_BYTES = map(int, sys.argv[1:4])
# Holds a folder for each worker. Empty if code has no files.
FOLDERS = sys.argv[4]

WITH_FILES = (
    "Use plain file names: only the working folder is open, without subfolders. There is no network or subprocess. "
    f"A call may write {DISK_BYTES >> 20} MiB, and one that fails keeps no files."
)
WITHOUT_FILES = "This sandbox has no network, subprocesses or files: it can't open attached files, or save any."

COMMON_MODULES = "collections datetime decimal fractions itertools json math random re shutil statistics traceback"
# A sealed worker can't open a file, so it has only what was imported before.
SEALED_MODULES = """_strptime array ast base64 bisect calendar cmath colorsys contextlib copy csv dataclasses difflib
    encodings.ascii encodings.cp1252 encodings.idna encodings.latin_1 encodings.unicode_escape encodings.utf_16
    encodings.utf_8_sig enum fnmatch functools graphlib gzip hashlib heapq hmac html html.parser importlib.metadata
    ipaddress operator pathlib pprint queue secrets shlex string struct textwrap timeit tomllib typing
    unicodedata urllib.parse uuid xml.etree.ElementTree zlib"""
# Parts of the names of modules that are for a package's own developers, a screen or another program.
UNWANTED = "test bench example __main__ distutils f2py pyinstaller pyglet clipboard numba autolev antlr"
# Using a package once loads what it would otherwise import in every worker.
REHEARSALS = {
    "sympy": "from sympy import *; x = Symbol('x'); str(solve(x**2 - 2)); integrate(x * exp(x)); simplify(sin(x) / x)",
    "numpy": "import numpy.fft, numpy.linalg, numpy.ma, numpy.polynomial, numpy.random, numpy.rec; str(numpy.eye(2))",
    "pandas": "import pandas; table = pandas.DataFrame({'a': [1]}); str(table.describe()); table.to_csv()",
    "matplotlib": "import io; from matplotlib.pyplot import *; title('$x^2$'); savefig(io.BytesIO()); close()",
    "openpyxl": "import openpyxl",
}

libc = ctypes.CDLL(None, use_errno=True)


def introduce() -> None:
    """Tells Errand which packages are here, and what a worker must be able to read to import them."""
    # A .pth file may run code, or put somebody's project on the path.
    site.addpackage = lambda *_: None
    site.main()
    folders = [folder for folder in sys.path if os.path.isdir(folder)]
    for name in REHEARSALS:
        if any(os.path.isdir(f"{folder}/{name}") for folder in folders):
            print("package", name)
    for folder in folders:
        print("modules", folder)
    print("libraries", f"{sys.base_prefix}/lib")
    print("ready", flush=True)


def preload(name: str, sealed: bool) -> None:
    if name == "stdlib":
        attempts = [f"import {module}" for module in f"{COMMON_MODULES} {SEALED_MODULES * sealed}".split()]
        if sealed:
            keep_time_zones()
    else:
        attempts = [REHEARSALS[name], *(f"import {module}" for module in (submodules(name) if sealed else []))]
    for attempt in attempts:
        try:
            exec(attempt, {})
        except Exception:  # Code that needs the module meets the same error, and reports it.
            continue
    # Otherwise each worker's collector would touch, and so copy, every page.
    gc.freeze()


def submodules(package: str) -> list[str]:
    """The modules that a package may import only when they are first used."""
    import importlib.util
    from pathlib import Path

    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin or package == "matplotlib":
        return []
    root = Path(spec.origin).parent
    names = (".".join(file.relative_to(root.parent).with_suffix("").parts) for file in root.rglob("*.py"))
    return sorted(name.replace(".__init__", "") for name in names if not any(part in name for part in UNWANTED.split()))


def keep_time_zones() -> None:
    """Has `zoneinfo` read from memory when it finds no file, as in a sealed worker."""
    import zoneinfo._common
    from pathlib import Path

    files = ((name, Path(folder, name)) for name in zoneinfo.available_timezones() for folder in zoneinfo.TZPATH)
    zones = {name: file.read_bytes() for name, file in files if file.is_file()}
    vars(zoneinfo._common)["load_tzdata"] = lambda name: io.BytesIO(zones[name])


def keep_fonts() -> None:
    """Opens matplotlib's own fonts, which a fork does not keep. To a sealed worker they are then the only files."""
    from matplotlib import font_manager, get_data_path

    fonts = {font.fname for font in font_manager.fontManager.ttflist if font.fname.startswith(get_data_path())}
    for font in fonts:
        font_manager.get_font(font)
    os.path.exists = os.path.isfile = lambda path: str(path) in fonts


def serve() -> None:
    """Forks a worker for each request, and kills it when Errand closes its lifeline or goes away."""
    os.closerange(3, 65536)  # Whatever Errand's own parent left open.
    control = _socket.socket(fileno=os.dup(0))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    os.chdir("/")
    template = os.getpid()
    loaded: set[str] = set()
    workers: dict[int, tuple[int, str]] = {}
    while True:
        for ready in select.select([control.fileno(), *workers], [], [])[0]:
            if ready in workers:
                end(ready, *workers.pop(ready))
                continue
            request, attached, _, _ = control.recvmsg(128, _socket.CMSG_SPACE(16))
            if not request:
                for lifeline, worker in workers.items():
                    end(lifeline, *worker)
                remove(FOLDERS)
                os._exit(0)
            lifeline, output, channel, *ruleset = memoryview(attached[0][2]).cast("i")
            folder, *names = request.decode().split()
            folder = FOLDERS and f"{FOLDERS}/{folder}"
            for name in names:
                if name not in loaded:
                    loaded.add(name)
                    preload(name, sealed=not ruleset)
            pid = os.fork()
            workers[lifeline] = pid, folder
            if pid == 0:
                try:
                    control.close()
                    enter(folder)
                    work(template, output, channel, ruleset[0] if ruleset else None)
                finally:
                    os._exit(0)
            for descriptor in (output, channel, *ruleset):
                os.close(descriptor)


def end(lifeline: int, worker: int, folder: str) -> None:
    """Kills and reaps a worker, tells Errand which signal it died of, and removes its folder."""
    os.kill(worker, SIGKILL)
    status = os.waitpid(worker, 0)[1]
    try:
        os.write(lifeline, bytes([os.WTERMSIG(status)]))
    except OSError:  # Errand asks only when a worker gave no reply.
        pass
    os.close(lifeline)
    remove(folder)


def remove(folder: str) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)


def enter(folder: str) -> None:
    """Makes the folder the working and the temporary one."""
    if not folder:
        return
    os.chdir(folder)
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = folder
    if "shutil" in sys.modules:  # Modes and times can't be set, which must not fail a copy.
        vars(sys.modules["shutil"]).update(dict.fromkeys(["copymode", "copystat"], lambda *_, **__: None))


def work(template: int, output: int, channel: int, ruleset: int | None) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    with open(channel, "rb", closefd=False) as requests, open(channel, "wb", closefd=False) as replies:
        try:
            confine(template, channel, ruleset, seccomp_filter=receive(requests))
        except Exception as error:
            send(replies, b"E", str(error).encode())
            return
        send(replies, b"R", os.getpid().to_bytes(4, "big"))
        run(receive(requests).decode(), replies)
    # Errand need not wait while the kernel frees this process's memory.
    os.closerange(0, channel + 1)


def confine(template: int, channel: int, ruleset: int | None, seccomp_filter: bytes) -> None:
    call("prctl", PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)
    if os.getppid() != template:
        raise OSError("the template has gone")
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if ruleset is not None:
        call("syscall", SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.closerange(3, channel)
    os.closerange(channel + 1, 1024)
    if ruleset is None and "matplotlib.pyplot" in sys.modules:
        keep_fonts()
    for name in [name for name in os.environ if not name.endswith(("_NUM_THREADS", "MPLBACKEND"))]:
        del os.environ[name]
    for name in sys.modules.keys() & {"numpy.random", "sympy.core.random"}:
        sys.modules[name].seed()  # Or every fork would draw the same numbers.
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_FSIZE, (DISK_BYTES, DISK_BYTES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    program = SockFprog(len(seccomp_filter) // 8, seccomp_filter)
    call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0)


class SockFprog(ctypes.Structure):
    _fields_ = (("len", ctypes.c_ushort), ("filter", ctypes.c_char_p))


def call(function: str, *arguments: int) -> None:
    if getattr(libc, function)(*map(ctypes.c_ulong, arguments)) != 0:
        raise OSError(f"{function}({arguments[0]}): {os.strerror(ctypes.get_errno())}")


def run(source: str, replies: BinaryIO) -> None:
    """Runs the code as a notebook runs a cell. The last reply is its value (V) or its traceback (E)."""
    figures = Figures(replies) if "matplotlib.pyplot" in sys.modules else None
    main = sys.modules["__main__"] = type(sys)("__main__")
    kind, text = b"V", ""
    try:
        tree: Any = compile(source, SOURCE_NAME, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
        exec(compile(tree, SOURCE_NAME, "exec", dont_inherit=True), vars(main))
        if last:
            value = eval(compile(_ast.Expression(last.value), SOURCE_NAME, "eval", dont_inherit=True), vars(main))
            text = "" if value is None else str(value)
        if figures:
            figures.show()
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (0, None)):
            if isinstance(error, MemoryError):
                vars(main).clear()  # Makes room for the traceback.
            kind, text = b"E", describe(error, source)
    if FOLDERS and os.listdir():
        close_files()
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    send(replies, kind, text[:1_000_000].encode(errors="replace"))


def close_files() -> None:
    """Has what the code left open written out, as the end of a script would."""
    for file in [it for it in gc.get_objects() if type(it) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)]:
        try:
            file.flush()
        except Exception:  # It is closed already.
            continue
    vars(sys.modules["__main__"]).clear()
    gc.collect()


def describe(error: BaseException, source: str) -> str:
    import linecache
    import traceback

    linecache.cache[SOURCE_NAME] = (len(source), None, source.splitlines(keepends=True), SOURCE_NAME)
    frames: TracebackType | None = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != SOURCE_NAME:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames, limit=-6))
    if isinstance(error, OSError):
        text += WITH_FILES if FOLDERS else WITHOUT_FILES
    return text


class Figures:
    """Has each matplotlib figure reach the user once as a picture, whether it is saved, shown, or left open."""

    def __init__(self, replies: BinaryIO) -> None:
        from matplotlib import figure, pyplot

        self.replies, self.pyplot, self.render = replies, pyplot, figure.Figure.savefig
        # What each figure held when it was last saved.
        self.saved: dict[Figure, list[Artist]] = {}
        self.count = 0
        figure.Figure.savefig = lambda *args, **options: self.save(*args, **options)
        pyplot.show = self.show

    def save(self, figure: Figure, fname: Any, **options: Any) -> None:
        if not isinstance(fname, (str, os.PathLike)):
            self.render(figure, fname, **options)
            return
        # Models often name a folder that they know from elsewhere.
        name = os.path.basename(fname)
        if FOLDERS:
            self.render(figure, name, **options)
        if not FOLDERS or os.path.splitext(name)[1].lower() not in ("", ".png", ".jpg", ".jpeg"):
            self.attach(figure)
        self.saved[figure], figure.stale = plotted(figure), False

    def is_unseen(self, figure: Figure) -> bool:
        if figure not in self.saved:
            return True
        # Code often clears a figure after saving it. `stale` alone would miss a change, since any drawing resets it.
        artists = plotted(figure)
        return bool(artists) and (figure.stale or artists != self.saved[figure])

    def show(self, *_: object, **__: object) -> None:
        for figure in map(self.pyplot.figure, self.pyplot.get_fignums()):
            if self.is_unseen(figure):
                self.attach(figure)
        self.pyplot.close("all")

    def attach(self, figure: Figure) -> None:
        self.count += 1
        if self.count > MAX_FIGURES:
            raise RuntimeError(f"a call may make at most {MAX_FIGURES} figures")
        picture = io.BytesIO()
        self.render(figure, picture, format="png", bbox_inches="tight")
        send(self.replies, b"F", picture.getvalue())


def plotted(figure: Figure) -> list[Artist]:
    kinds = ("lines", "patches", "collections", "images", "texts", "tables")
    return [artist for axes in figure.axes for kind in kinds for artist in getattr(axes, kind)]


def receive(requests: BinaryIO) -> bytes:
    return requests.read(int.from_bytes(requests.read(4), "big"))


def send(replies: BinaryIO, kind: bytes, body: bytes) -> None:
    replies.write((len(body) + 1).to_bytes(4, "big") + kind + body)
    replies.flush()


if __name__ == "__main__":
    introduce()
    serve()
