"""A Python program that calls the C library. It exits with 5 if all is well."""

import ctypes
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p

SIDE, FLOAT = 256, 1


class Host:
    def __init__(self, library):
        self.library = library
        self.status = self.call("TF_NewStatus")
        self.context = self.call("TFE_NewContext", None, self.status)
        dims, size = (c_int64 * 2)(SIDE, SIDE), c_size_t(4 * SIDE * SIDE)
        tensor = self.call("TF_AllocateTensor", FLOAT, dims, 2, size)
        data = self.call("TF_TensorData", tensor).value
        (c_float * SIDE**2).from_address(data)[:] = [1] * SIDE**2
        self.ones = self.call("TFE_NewTensorHandle", tensor, self.status)

    def call(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def multiply(self):
        op, result = self.call("TFE_NewOp", self.context, b"MatMul", self.status), c_void_p()
        for _ in range(2):
            self.call("TFE_OpAddInput", op, self.ones, self.status)
        self.call("TFE_Execute", op, byref(result), byref(c_int(1)), self.status)
        data = self.call("TFE_TensorHandleDevicePointer", result, self.status).value
        assert c_float.from_address(data).value == SIDE
        self.call("TFE_DeleteTensorHandle", result)


def tick(ticks):
    while True:
        ticks.append(time.sleep(0.001))


releasing, holding = Host(ctypes.CDLL(sys.argv[1])), Host(ctypes.PyDLL(sys.argv[1]))
releasing.multiply()
holding.multiply()
ThreadPoolExecutor(1).submit(releasing.multiply).result()

# With no forced switches, the other thread gets on only while a run has let go of the GIL.
ticks = []
threading.Thread(target=tick, args=[ticks], daemon=True).start()
sys.setswitchinterval(1000)
while len(ticks) < 10:
    holding.multiply()
sys.exit(5)
