"""DLPack's structures, and producers that are made of them."""

import ctypes

import numpy as np

CPU, CUDA, METAL = 1, 2, 8
READ_ONLY, COPIED = 1, 2


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Legacy(ctypes.Structure):
    NAME = b"dltensor"
    _fields_ = (("tensor", Tensor), ("context", ctypes.c_void_p), ("deleter", Deleter))


class Versioned(ctypes.Structure):
    NAME = b"dltensor_versioned"
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


USED_NAMES = {form: b"used_" + form.NAME for form in (Legacy, Versioned)}


def python_api(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_api(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
name_of = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
pointer_of = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def export(x, form=Versioned, **options):
    """The contents of a new capsule, which they keep alive."""
    capsule = x.__dlpack__(**options, **({"max_version": (1, 0)} if form is Versioned else {}))
    assert name_of(capsule) == form.NAME
    managed = form.from_address(pointer_of(capsule, form.NAME))
    managed.capsule = capsule
    return managed


def address_of(x, form=Versioned, **options):
    managed = export(x, form, **options)
    return managed.tensor.data + managed.tensor.byte_offset


class Foreign:
    """An array from a library that ferrokern has never heard of."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    """One from before `max_version`."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Crafted:
    """Exports the int32 values 0 to 5 in shape (2, 3), with any field changed."""

    # A failed test may leave an array that still calls the deleter.
    kept = []  # noqa: RUF012

    def __init__(self, form=Versioned, *, shape=(2, 3), strides=(3, 1), **fields):
        self.kept.append(self)
        self.values = np.arange(16, dtype=np.int32)
        self.deletions = []
        self.capsule = None
        tensor = Tensor(self.values.ctypes.data, CPU, 0, len(shape), 0, 32, 1)
        tensor.shape = (ctypes.c_int64 * len(shape))(*shape)
        if strides is not None:
            tensor.strides = (ctypes.c_int64 * len(strides))(*strides)
        for name, value in fields.items():
            setattr(tensor, name, value)
        self.managed = form(tensor=tensor, deleter=Deleter(self.deletions.append))
        self.managed.major = 1

    def __dlpack_device__(self):
        return self.managed.tensor.device_type, 0

    def __dlpack__(self, **_):
        self.capsule = new_capsule(ctypes.addressof(self.managed), self.managed.NAME, None)
        return self.capsule

    def is_consumed(self):
        return self.capsule is not None and name_of(self.capsule).startswith(b"used_")
