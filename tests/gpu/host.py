"""Run on the host the LLVM code that numba-cuda hands to NVIDIA's compiler, a thread at a time.

Unlike the simulator, this has the compiled code's types, pointers and layout of arguments. Threads
run in a shuffled order, so an answer that depends on their order goes wrong. Those of a team take
turns from one meeting to the next, and fail if they race (see `races`).
"""

import ctypes
import re
import threading
from functools import cache
from queue import SimpleQueue

import llvmlite.binding as llvm
import numpy as np

from tests.gpu import races

_WARP = 32
_MEETING = "llvm.nvvm.bar.warp.sync"
_SHARED = np.zeros(2**12, np.int64)
_POSITION = np.zeros(5, np.int32)
_REGISTERS = ["tid.x", "ctaid.x", "ntid.x", "tid.y", "tid.z"]
_LIBM = {"__nv_isnand": "isnan", "__nv_isinfd": "isinf", "__nv_llabs": "llabs"}


def run(library, words, blocks, size, shared):
    assert (shared or 0) <= _SHARED.nbytes
    _, address, has_teams = _compiled(library)
    function = ctypes.CFUNCTYPE(None, *map(type, words))(address)
    rng = np.random.default_rng(0)
    if has_teams:
        for warp in rng.permutation(blocks * size // _WARP).tolist():
            threads = range(warp * _WARP, (warp + 1) * _WARP)
            _run_warp([_Thread(number, size, function, words) for number in threads], rng)
        return
    for number in rng.permutation(blocks * size).tolist():
        _POSITION[:3] = number % size, number // size, size
        function(*words)


class _Thread(threading.Thread):
    """A thread of the card's, which runs only during `advance`."""

    def __init__(self, number, size, function, words):
        super().__init__(daemon=True)
        self.lane, self._position = number % _WARP, (number % size, number // size, size)
        self._call, self._turns, self._stops = (function, words), SimpleQueue(), SimpleQueue()
        self.start()

    def advance(self):
        """Run to the next meeting, and return its mask; or to the end, and return 0."""
        _POSITION[:3] = self._position
        self._turns.put(None)
        return self._stops.get()

    def meet(self, mask):
        self._stops.put(mask)
        self._turns.get()

    def run(self):
        function, words = self._call
        self._turns.get()
        function(*words)
        self._stops.put(0)


_meet = ctypes.CFUNCTYPE(None, ctypes.c_uint32)(lambda mask: threading.current_thread().meet(mask))


def _run_warp(threads, rng):
    while threads:
        rng.shuffle(threads)
        masks, accesses = {}, []
        for thread in threads:
            masks[thread.lane] = thread.advance()
            accesses.append(races.take_accesses())
        races.assert_none(accesses)
        for mask in set(masks.values()) - {0}:
            waiting = sum(1 << lane for lane in masks if masks[lane] == mask)
            assert waiting == mask, f"only {waiting:032b} came to the meeting of {mask:032b}"
        threads = [thread for thread in threads if masks[thread.lane]]


@cache
def _compiled(library):
    """The engine, which must be kept, the address of the code, and whether its threads meet."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    texts = list(dict.fromkeys(library.llvm_strs))
    has_teams = any(_MEETING in text for text in texts)
    whole, *others = map(_for_the_host, map(races.watched, texts) if has_teams else texts)
    for module in others:
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "weak_odr"
        whole.link_in(module)
    whole.link_in(llvm.parse_assembly("\n".join([*map(_reader, _REGISTERS), races.RECORDER])))
    llvm.add_symbol("meet", ctypes.cast(_meet, ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(whole, machine)
    for variable in whole.global_variables:
        if variable.is_declaration:
            engine.add_global_mapping(variable, _SHARED.ctypes.data)
    engine.finalize_object()
    return engine, engine.get_function_address(library._entry_name), has_teams


def _for_the_host(text):
    text = re.sub(r"^(target |!nvvm).*$| ?addrspace\(\d\)|ptx_kernel", "", text, flags=re.M)
    text = re.sub(r"call i32 asm .*dynamic_smem_size.*", f"add i32 0, {_SHARED.nbytes}", text)
    text = text.replace("addrspacecast", "bitcast").replace("llvm.nvvm.read.ptx.sreg.", "read.")
    text = text.replace(_MEETING, "meet")
    return llvm.parse_assembly(re.sub(r"__nv_(\w+)", lambda m: _LIBM.get(m[0], m[1]), text))


def _reader(register):
    address = _POSITION[_REGISTERS.index(register) :].ctypes.data
    load = f"%x = load volatile i32, ptr inttoptr (i64 {address} to ptr)"
    return f"define i32 @read.{register}() {{\n{load}\nret i32 %x\n}}"
