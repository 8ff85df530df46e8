"""A mock of NVIDIA's driver."""

import shutil
import subprocess
import textwrap
import unittest

from support import mock_panics, mock_printing, mock_tensor_maps, mock_timing
from support.driver import lines_of, searching

# Two GPUs with host memory, whose kernels do nothing. A variable named after a function gives the
# status that it fails with. As in the real driver, most calls fail without a current context.
MOCK_DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long word;
static __thread word current;
word blocks, launches, launch_context, launch_stream;
word allocations, loads, look_ups;
word drafts, nodes, graphs, replays, replay_stream, waits;
word questions, capture_mode, mode_of_load, load_options;
char launched[4096], last_file[1024], *last_ptx;

struct { unsigned claimed, rest[11]; } fault;
struct Queue *print_queue;

void launch_may_panic(char *name, word stream, void **parameters), node_may_panic(void *node);
void replay_may_panic(word stream), wait_for_kernels(word stream);
void watch_parameters(char *kernel, void **parameters);
void run_kernel(char *name, void **parameters);
float milliseconds_between(double *start, double *end);
double microseconds;
static char is_connected;

static int setting(const char *name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static int most_shared_bytes(void) { return setting("SHARED_KIB", 227) << 10; }

#define ANYWHERE(name, parameters, ...) \
    int name parameters { if (setting(#name, 0)) return setting(#name, 0); __VA_ARGS__; return 0; }
#define IN_CONTEXT(name, parameters, ...) \
    ANYWHERE(name, parameters, if (!current) return 201; __VA_ARGS__)

void (*while_starting)(void);

ANYWHERE(cuInit, (), if (while_starting) while_starting())
ANYWHERE(cuDriverGetVersion, (int *version), *version = setting("CUDA", 11080))
ANYWHERE(cuGetErrorName, (int status, const char **text), *text = "STAND_IN_NAME")
ANYWHERE(cuGetErrorString, (int status, const char **text), *text = "stand-in meaning")
ANYWHERE(cuDeviceGetCount, (int *count), *count = setting("GPUS", 2))
ANYWHERE(cuDeviceGet, (int *device, int ordinal), *device = ordinal)
ANYWHERE(cuDeviceGetName, (char *name), strcpy(name, "Stand-in"))
ANYWHERE(cuDeviceGetAttribute, (int *value, int which), int arch = setting("ARCH", 90);
         *value = which == 75 ? arch / 10 : which == 76 ? arch % 10
                : which == 97 ? most_shared_bytes() : which == 39 ? 2048
                : setting("MULTIPROCESSORS", 132))
ANYWHERE(cuDevicePrimaryCtxRetain, (word *context, int device), *context = 100 + device)
ANYWHERE(cuDevicePrimaryCtxRelease_v2, ())
ANYWHERE(cuCtxGetCurrent, (word *context), *context = current)
ANYWHERE(cuCtxSetCurrent, (word context), current = context)
ANYWHERE(cuPointerGetAttribute, (int *ordinal, int which), if (which != 9) return 1; *ordinal = 0)
IN_CONTEXT(cuCtxSynchronize, (), wait_for_kernels(-1))
IN_CONTEXT(cuMemGetInfo_v2, (word *free, word *total), *free = 1234; *total = 5678)
IN_CONTEXT(cuMemAlloc_v2, (void **block, word bytes),
           if (blocks >= setting("BLOCKS", 1000)) return 2;
           blocks++; allocations++; *block = aligned_alloc(256, bytes))
IN_CONTEXT(cuMemHostAlloc, (void **block, word bytes), allocations++; *block = malloc(bytes))
IN_CONTEXT(cuMemFree_v2, (void *block), blocks--; free(block))
IN_CONTEXT(cuMemcpyHtoDAsync_v2, (void *to, void *from, word bytes), memcpy(to, from, bytes))
IN_CONTEXT(cuMemcpyDtoHAsync_v2, (void *to, void *from, word bytes), memcpy(to, from, bytes))
IN_CONTEXT(cuMemsetD8Async, (void *to, char value, word bytes), memset(to, value, bytes);
           microseconds += 1000)
IN_CONTEXT(cuModuleUnload, ())
/* A function is its name. The byte before that says whether its module's registers were limited,
   and the one before that whether the module has been given the queue to print to. */
IN_CONTEXT(cuModuleGetFunction, (char **function, word module, char *name),
           look_ups++; *function = strcpy((char *)malloc(strlen(name) + 3) + 2, name);
           (*function)[-1] = module == 2; (*function)[-2] = is_connected)
IN_CONTEXT(cuModuleGetGlobal_v2, (void **address, word *bytes, word module, char *name),
           look_ups++; *address = &fault; *bytes = sizeof fault;
           if (strstr(name, "PRINT_QUEUE"))
               *address = &print_queue, *bytes = sizeof print_queue, is_connected = 1)
IN_CONTEXT(cuFuncGetAttribute, (int *value, int which, char *function), int limited = function[-1];
           *value = which == 0 ? limited ? 1024 : setting("MAX_THREADS", 1024)
                  : which == 4 ? limited ? 64 : setting("REGISTERS", 37)
                  : which == 3 ? setting("LOCAL_BYTES", 0) + limited * setting("LIMIT_SPILLS", 0)
                  : setting("STATIC_SHARED", 0))
/* Only threads and dynamic shared memory limit the blocks. */
IN_CONTEXT(cuOccupancyMaxActiveBlocksPerMultiprocessor,
           (int *blocks, word function, int threads, word bytes),
           *blocks = 2048 / threads;
           if (*blocks * bytes > most_shared_bytes()) *blocks = most_shared_bytes() / bytes)
IN_CONTEXT(cuFuncSetAttribute, (word function, int which, int value),
           if (which == 8 && value > most_shared_bytes()) return 1)
IN_CONTEXT(cuLaunchKernel,
           (char *name, int x, int y, int z, int width, int height, int depth, int shared_bytes,
            word stream, void **parameters),
           launches++; launch_context = current; launch_stream = stream;
           run_kernel(name, parameters);
           launch_may_panic(name, stream, parameters);
           watch_parameters(name, parameters);
           word end = strlen(launched);
           snprintf(launched + end, sizeof launched - end, " %s", name))
IN_CONTEXT(cuGraphCreate, (word *draft), drafts++; nodes = 0; *draft = 1)
IN_CONTEXT(cuGraphDestroy, (), drafts--)
/* Each launch must follow the one before it. */
IN_CONTEXT(cuGraphAddKernelNode, (word *node, word draft, word *after, word count, void *launch),
           node_may_panic(launch); watch_parameters(*(char **)launch, ((void ***)launch)[5]);
           if (count != (nodes > 0) || (count && *after != nodes)) return 1; *node = ++nodes)
IN_CONTEXT(cuGraphInstantiateWithFlags, (word *graph), graphs++; *graph = 1)
IN_CONTEXT(cuGraphExecDestroy, (), graphs--)
IN_CONTEXT(cuGraphLaunch, (word graph, word stream),
           replay_may_panic(stream); replays++; replay_stream = stream; launch_context = current)
IN_CONTEXT(cuStreamCreate, (word *stream), static word next = 1000; *stream = next++)
IN_CONTEXT(cuStreamDestroy_v2, ())
IN_CONTEXT(cuStreamIsCapturing, (word stream, int *status), *status = setting("CAPTURING", 0))
/* There is one captured graph. `destroy_captured_graph` lets go of all that it holds. */
static struct { void *data; void (*destroy)(void *); } held[64];
static word held_count;
void destroy_captured_graph(void) {
    while (held_count) held_count--, held[held_count].destroy(held[held_count].data);
}
IN_CONTEXT(cuStreamGetCaptureInfo_v2, (word stream, int *status, word *id, word *graph), *graph = 1)
IN_CONTEXT(cuUserObjectCreate, (word *object, void *data, void (*destroy)(void *)),
           if (held_count == 64) return 2;
           held[held_count].data = data; held[held_count].destroy = destroy; *object = ++held_count)
IN_CONTEXT(cuGraphRetainUserObject, ())
ANYWHERE(cuThreadExchangeStreamCaptureMode, (int *mode),
         int old = capture_mode; capture_mode = *mode; *mode = old)
IN_CONTEXT(cuStreamQuery, (), questions++)
IN_CONTEXT(cuStreamSynchronize, (word stream), questions++; wait_for_kernels(stream))
IN_CONTEXT(cuStreamWaitEvent, (), waits++)
IN_CONTEXT(cuEventCreate, (double **event), *event = malloc(sizeof **event))
IN_CONTEXT(cuEventDestroy_v2, (double *event), free(event))
IN_CONTEXT(cuEventRecord, (double *event), *event = microseconds)
IN_CONTEXT(cuEventQuery, (), questions++)
IN_CONTEXT(cuEventSynchronize, (), questions++)
IN_CONTEXT(cuEventElapsedTime, (float *milliseconds, double *start, double *end),
           *milliseconds = milliseconds_between(start, end))

int cuModuleLoadDataEx(word *module, char *image, unsigned count, int *options, char **values) {
    int status = setting("cuModuleLoadDataEx", current ? 0 : 201);
    for (unsigned i = 0; status && i < count; i++)
        if (options[i] == 5) strcpy(values[i], "the stand-in's log");
    loads += !status;
    is_connected = 0;
    mode_of_load = capture_mode;
    load_options = 0;
    for (unsigned i = 0; i < count; i++) load_options |= 1 << options[i];
    char *file = strstr(image, "\t.file");
    sscanf(file ? file : ".file 0 none", " .file %*d %1023[^\n]", last_file);
    free(last_ptx);
    last_ptx = strdup(image);
    *module = 1 + (load_options & 1);
    return status;
}
"""

LOOK_INSIDE = """
def driver():
    return ctypes.CDLL("libcuda.so.1")

def number(name):
    return ctypes.c_ulong.in_dll(driver(), name).value

def kernels_of(call):
    launched = (ctypes.c_char * 4096).in_dll(driver(), "launched")
    launched.value = b""
    call()
    return launched.value.decode().split()
"""


def simulated(library_path, code, **env):
    helpers = LOOK_INSIDE + mock_tensor_maps.LOOK_INSIDE + mock_timing.LOOK_INSIDE
    return lines_of(helpers + textwrap.dedent(code), LD_LIBRARY_PATH=library_path, **env)


def build_in(folder, more=""):
    """Returns the value of LD_LIBRARY_PATH by which a process finds it. `more` is further C."""
    if not shutil.which("cc"):
        # .ci/check_dependents.py uses this module too, and has no pytest.
        raise unittest.SkipTest("there is no C compiler for the stand-in driver")
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1"]
    parts = mock_panics, mock_printing, mock_tensor_maps, mock_timing
    source = MOCK_DRIVER + "".join(part.SOURCE for part in parts) + more
    subprocess.run([*command, "-xc", "-"], input=source, text=True, cwd=folder, check=True)
    return searching(folder)
