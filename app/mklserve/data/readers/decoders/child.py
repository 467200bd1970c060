"""The process that decodes one file: its input and its result are pickles of our own making."""

import io
import math
import pickle
import sys
from importlib import import_module

import psutil

from mklserve.data.limits import Limits
from mklserve.data.readers.decoders import OUT_OF_MEMORY
from mklserve.errors import MKLServeError

_SPARE_MB = 256


def main() -> None:
    decoder = import_module(f"{__package__}.{sys.argv[1]}")
    limits, options, content = pickle.load(sys.stdin.buffer)
    _cap_memory(limits)
    try:
        result = decoder.decode(io.BytesIO(content), limits, **options)
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
    except MKLServeError as error:
        result = error
    except BaseException as error:  # A panic in Rust is no Exception.
        result = RuntimeError(str(error) or type(error).__name__)
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


def _cap_memory(limits: Limits) -> None:
    if sys.platform == "linux" and math.isfinite(limits.max_unpacked_mb):
        process = psutil.Process()
        cap = process.memory_info().data + int(limits.max_unpacked_mb + _SPARE_MB) * 2**20
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        process.rlimit(psutil.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    main()
