"""Make the re-exports of chosen third-party packages lazy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_reexports(*packages: str) -> Iterator[None]:
    """If one of `packages` is imported within the block, import each of its names only on first use.

    The `__init__` module of each package must import nothing for a side effect. The interpreter's settings are global,
    so a `lazy import` that another thread executes meanwhile is eager.
    """
    mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, _module, _names: importer in packages)
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(import_filter)
