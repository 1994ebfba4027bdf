"""Find threads that use one place in memory between two meetings, while its value changes.

Running them in turn would hide that: two threads that add to one sum then never lose a term.
"""

import re

import numpy as np

_MOST = 2**22
_LOG = np.zeros((1 + _MOST, 2), np.int64)  # the count; then each access's address and value
_STACK_BYTES = 2**16  # above the recorder's own variable, which no other thread can reach
_ACCESS = re.compile(r"^.*(?:= load|store) (double|i64)\b[^,]*, \1\* (%[^,\n]+).*$", re.M)

RECORDER = f"""
define void @record(ptr %place) {{
  %own = alloca i64
  %stack = ptrtoint ptr %own to i64
  %address = ptrtoint ptr %place to i64
  %height = sub i64 %address, %stack
  %is_private = icmp ult i64 %height, {_STACK_BYTES}
  br i1 %is_private, label %done, label %note
note:
  %log = inttoptr i64 {_LOG.ctypes.data} to ptr
  %before = load i64, ptr %log
  %next = add i64 %before, 1
  %count = call i64 @llvm.smin.i64(i64 %next, i64 {_MOST})
  store i64 %count, ptr %log
  %first = getelementptr [2 x i64], ptr %log, i64 %count, i64 0
  store i64 %address, ptr %first
  %second = getelementptr [2 x i64], ptr %log, i64 %count, i64 1
  %value = load i64, ptr %place
  store i64 %value, ptr %second
  br label %done
done:
  ret void
}}
"""


def watched(text):
    """LLVM code in which the value at a place is recorded after every read or write of it."""
    return _ACCESS.sub(r"\g<0>\n  call void @record(ptr \2)", text) + "\ndeclare void @record(ptr)"


def take_accesses():
    """Those since the last call, as rows of an address and a value."""
    count, _LOG[0, 0] = _LOG[0, 0], 0
    assert count < _MOST
    return _LOG[1 : 1 + count].copy()


def assert_none(accesses):
    """Given those of each thread."""
    threads = np.repeat(np.arange(len(accesses)), [len(each) for each in accesses])
    addresses, values = np.concatenate(accesses).T
    _, first, place = np.unique(addresses, return_index=True, return_inverse=True)
    shared, changed = (addresses[each != each[first][place]] for each in (threads, values))
    raced = np.intersect1d(shared, changed)
    assert not len(raced), f"threads race at {len(raced)} places, such as {raced[0]:#x}"
