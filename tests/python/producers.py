"""DLPack producers that belong to no framework, for every shape of capsule."""

import ctypes as c

CPU, CUDA = 1, 2
READ_ONLY, PADDED = 1, 4


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Legacy(c.Structure):
    _fields_ = (("tensor", Tensor), ("context", c.c_void_p), ("deleter", Deleter))


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)
NAMES = {Legacy: b"dltensor", Versioned: b"dltensor_versioned"}


def inspect(array):
    """What a producer exports. It stays valid while the producer lives."""
    capsule = array.__dlpack__(max_version=(1, 1))
    managed = Versioned.from_address(capsule_pointer(capsule, NAMES[Versioned]))
    return Versioned.from_buffer_copy(managed)


class Producer:
    """Describes the memory of `base`, another producer, in any way."""

    def __init__(self, base, dtype, shape, strides=None, offset=0, **options):
        self.base = base
        self.options = {"flags": 0, "version": (1, 1)} | options
        self.exports, self.deletions = [], 0
        self.deleter = Deleter(self._count_deletion)
        memory = inspect(base).tensor
        self.tensor = Tensor(
            memory.data,
            options.get("device", tuple(memory.device)),
            len(shape),
            *dtype,
            (c.c_int64 * len(shape))(*shape),
            strides and (c.c_int64 * len(strides))(*strides),
            offset,
        )

    def _count_deletion(self, _):
        self.deletions += 1

    def _capsule(self, managed):
        self.exports.append(managed)
        return new_capsule(c.addressof(managed), NAMES[type(managed)], None)

    def __dlpack_device__(self):
        return tuple(self.tensor.device)

    def __dlpack__(self, **_):
        version, flags = self.options["version"], self.options["flags"]
        return self._capsule(Versioned(version, None, self.deleter, flags, self.tensor))


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self._capsule(Legacy(self.tensor, None, self.deleter))
