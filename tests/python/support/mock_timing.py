"""The part of the mock driver that says how long a kernel takes."""

# Each event notes a clock, which launches and fills advance. Until a test sets `kernel_time`, any
# two events are 250 ms apart.
SOURCE = r"""
#include <signal.h>

double (*kernel_time)(char *name, void **parameters, int can_print);

void run_kernel(char *name, void **parameters) {
    if (kernel_time) microseconds += kernel_time(name, parameters, name[-2]);
}

static double interrupted_kernel(char *name, void **parameters, int can_print) {
    kernel_time = NULL;
    raise(SIGINT);
    usleep(250000);
    return 1;
}

void press_ctrl_c_in_next_kernel(void) { kernel_time = interrupted_kernel; }

float milliseconds_between(double *start, double *end) {
    return kernel_time ? (*end - *start) / 1000 : 250;
}
"""

LOOK_INSIDE = '''
def time_kernels(microseconds):
    """`microseconds(symbol, parameters, can_print)` is called in each launch, for its time."""
    addresses = ctypes.POINTER(ctypes.POINTER(ctypes.c_ulong))
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_char_p, addresses, ctypes.c_int)
    time_kernels.kept = kind(lambda symbol, *rest: microseconds(symbol.decode(), *rest))
    address = ctypes.cast(time_kernels.kept, ctypes.c_void_p).value
    ctypes.c_void_p.in_dll(driver(), "kernel_time").value = address
'''
