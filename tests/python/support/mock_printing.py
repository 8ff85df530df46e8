"""The part of the mock driver that plays a GPU thread which prints."""

# `gpu_print` sends a message of one chunk, as the last loaded module that prints would.
# `take_stamp` and `write_chunk` are its two halves. The layouts are those of the ABI's `Ring`.
SOURCE = r"""
enum { SLOTS = 8192 };
typedef struct { _Atomic word stamp; word previous, extent; char bytes[232]; } Slot;
typedef struct {
    _Atomic word read;
    char gap[120];
    _Atomic char has_news;
    char gap_to_slots[127];
    Slot slots[SLOTS];
} Ring;
struct Queue { _Atomic word last_stamp; Ring *ring; };

int take_stamp(void) { return ++print_queue->last_stamp; }

void write_chunk(int stamp, char *message, int len) {
    Ring *ring = print_queue->ring;
    while (stamp > ring->read + SLOTS) usleep(100);
    Slot *slot = &ring->slots[stamp % SLOTS];
    memcpy(slot->bytes, message, len);
    slot->previous = 0, slot->extent = len << 1 | 1;
    slot->stamp = stamp;
    ring->has_news = 1;
}

void gpu_print(char *message, int len, int times) {
    while (times--) write_chunk(take_stamp(), message, len);
}
"""
