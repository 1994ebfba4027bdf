"""Less work for LLVM.

Numba optimises every function and makes machine code of it, and then does both again within each
caller. A function that only compiled code calls needs neither of its own.
"""

from typing import Any

from llvmlite.binding import create_new_module_pass_manager
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the code that is linked. The passes over the whole module do the rest."""
        module.data_layout = self._codegen._data_layout
        passes, builder = create_new_module_pass_manager(), self._codegen._pass_builder()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        passes.run(module, builder)


class _LinkedLibrary(_Library):
    """Code that exists only to be linked into its callers'."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> "_LinkedLibrary":
        """Numba asks this only to `set_env`."""
        return self

    def set_env(self, name: str, environment: object) -> None:
        """There is no machine code to hand Python objects to."""


class EntryCompiler(Compiler):
    """For a function that Python calls, or that is called through its address."""

    library_class = _Library

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = self.library_class(target.codegen(), "markovia")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)


class CalleeCompiler(EntryCompiler):
    """For one that only compiled code calls."""

    library_class = _LinkedLibrary
