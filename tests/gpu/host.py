"""Run on the host the LLVM code that numba-cuda hands to NVIDIA's compiler, a thread at a time.

Unlike the simulator, this has the compiled code's types, pointers and layout of arguments. Threads
run in a shuffled order, so an answer that depends on their order goes wrong.
"""

import ctypes
import re
from functools import cache

import llvmlite.binding as llvm
import numpy as np

_SHARED = np.zeros(2**12, np.int64)
_POSITION = np.zeros(5, np.int32)
_REGISTERS = ["tid.x", "ctaid.x", "ntid.x", "tid.y", "tid.z"]
_LIBM = {"__nv_isnand": "isnan", "__nv_isinfd": "isinf", "__nv_llabs": "llabs"}


def run(library, words, blocks, size, shared):
    assert (shared or 0) <= _SHARED.nbytes
    _, address = _compiled(library)
    function = ctypes.CFUNCTYPE(None, *map(type, words))(address)
    for thread in np.random.default_rng(0).permutation(blocks * size).tolist():
        _POSITION[:3] = thread % size, thread // size, size
        function(*words)


@cache
def _compiled(library):
    """The engine, which must be kept, and the address of the code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    whole, *others = map(_for_the_host, dict.fromkeys(library.llvm_strs))
    for module in others:
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "weak_odr"
        whole.link_in(module)
    whole.link_in(llvm.parse_assembly("\n".join(map(_reader, _REGISTERS))))
    engine = llvm.create_mcjit_compiler(whole, machine)
    for variable in whole.global_variables:
        if variable.is_declaration:
            engine.add_global_mapping(variable, _SHARED.ctypes.data)
    engine.finalize_object()
    return engine, engine.get_function_address(library._entry_name)


def _for_the_host(text):
    text = re.sub(r"^(target |!nvvm).*$| ?addrspace\(\d\)|ptx_kernel", "", text, flags=re.M)
    text = re.sub(r"call i32 asm .*dynamic_smem_size.*", f"add i32 0, {_SHARED.nbytes}", text)
    text = text.replace("addrspacecast", "bitcast").replace("llvm.nvvm.read.ptx.sreg.", "read.")
    return llvm.parse_assembly(re.sub(r"__nv_(\w+)", lambda m: _LIBM.get(m[0], m[1]), text))


def _reader(register):
    address = _POSITION[_REGISTERS.index(register) :].ctypes.data
    load = f"%x = load volatile i32, ptr inttoptr (i64 {address} to ptr)"
    return f"define i32 @read.{register}() {{\n{load}\nret i32 %x\n}}"
