"""Cache compiled templates beside their sources, as Python caches compiled modules. Jinja's own cache uses pickle."""

import marshal
import sys
from contextlib import suppress
from hashlib import sha256
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from jinja2 import BytecodeCache, compiler
from jinja2.bccache import Bucket

from monitor.files import write_atomically


class TemplateCache(BytecodeCache):
    """An entry is used only if it is intact, and its template, compiler and `configuration` are unchanged."""

    def __init__(self, directory: Path, configuration: bytes) -> None:
        self._directory = directory
        self._compiler_identity = MAGIC_NUMBER + Path(compiler.__file__).read_bytes() + configuration

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            digest, _, code = (self._directory / bucket.key).read_bytes().partition(b"\n")
            if digest == self._compute_digest(bucket, code):
                bucket.code = marshal.loads(code)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):  # the installation may be read-only
                self._directory.mkdir(exist_ok=True)
                code = marshal.dumps(bucket.code)
                write_atomically(self._directory / bucket.key, self._compute_digest(bucket, code) + b"\n" + code)

    def _compute_digest(self, bucket: Bucket, code: bytes) -> bytes:
        return sha256(self._compiler_identity + bucket.checksum.encode() + code).hexdigest().encode()
