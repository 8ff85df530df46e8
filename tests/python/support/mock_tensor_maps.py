"""The part of the mock driver that encodes tensor maps."""

# It refuses what NVIDIA's documentation of `cuTensorMapEncodeTiled` forbids. The arguments of each
# call are appended to `tensor_maps` as a line of JSON, and the call's number fills the map.
# After `watch(kernel, n, bytes)`, a launch or a graph node of that kernel copies its launch
# parameter `n` to `watched`.
SOURCE = r"""
char tensor_maps[16384];
word encodings;
unsigned char watched[128];
static struct { char kernel[128]; int position, bytes; } watching;

void watch(char *kernel, int position, int bytes) {
    snprintf(watching.kernel, sizeof watching.kernel, "%s", kernel);
    watching.position = position, watching.bytes = bytes;
}

void watch_parameters(char *kernel, void **parameters) {
    if (!strcmp(kernel, watching.kernel))
        memcpy(watched, parameters[watching.position], watching.bytes);
}

#define LOG(...) snprintf(tensor_maps + strlen(tensor_maps), \
                          sizeof tensor_maps - strlen(tensor_maps), __VA_ARGS__)
#define LOG_LIST(name, count) LOG(", \"" #name "\": ["); \
    for (unsigned i = 0; i < count; i++) LOG(i ? ", %lu" : "%lu", (word)name[i]); \
    LOG("]")

int cuTensorMapEncodeTiled(void *map, unsigned type, unsigned rank, word address, word *lengths,
                           word *strides, unsigned *box, unsigned *steps, unsigned interleave,
                           unsigned swizzle, unsigned promotion, unsigned fill) {
    static const word SIZES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    int status = setting("cuTensorMapEncodeTiled", current ? 0 : 201);
    if (status) return status;
    if (setting("ARCH", 90) < 90) return 801;
    if ((word)map % 64 || type > 9 || rank < 1 || rank > 5 || !address || address % 16) return 1;
    if (interleave || swizzle > 3 || promotion > 3 || fill > (type >= 6)) return 1;
    word row_bytes = box[0] * SIZES[type];
    if (row_bytes % 16 || (swizzle && row_bytes > 16 << swizzle)) return 1;
    for (unsigned i = 0; i < rank; i++) {
        if (lengths[i] < 1 || lengths[i] > 1ul << 32 || box[i] < 1 || box[i] > 256) return 1;
        if (steps[i] < 1 || steps[i] > 8) return 1;
        if (i && (strides[i - 1] % 16 || strides[i - 1] >= 1ul << 40)) return 1;
    }
    LOG("{\"type\": %u, \"address\": %lu, \"swizzle\": %u", type, address, swizzle);
    LOG(", \"promotion\": %u, \"fill\": %u", promotion, fill);
    LOG_LIST(lengths, rank);
    LOG_LIST(strides, rank - 1);
    LOG_LIST(box, rank);
    LOG_LIST(steps, rank);
    LOG("}\n");
    memset(map, ++encodings, 128);
    return 0;
}
"""

LOOK_INSIDE = """
def tensor_maps_of(call):
    import json

    log = (ctypes.c_char * 16384).in_dll(driver(), "tensor_maps")
    log.value = b""
    call()
    return [json.loads(line) for line in log.value.splitlines()]

def parameter_of(call, kernel, position, size):
    driver().watch(kernel.encode(), position, size)
    call()
    return bytes((ctypes.c_ubyte * size).in_dll(driver(), "watched"))
"""
