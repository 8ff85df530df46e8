"""The part of the mock driver that plays a GPU thread which panics."""

# After `panic_in(n, line)`, this thread's next launch reports through its ticket, which is launch
# parameter `n`. If it is recorded, each replay does. As on a GPU, a wait then lasts until the host
# has answered, if it asked for that. `panic_in_kernel` waits for a launch of the named kernel.
SOURCE = r"""
#include <unistd.h>

typedef struct {
    _Atomic unsigned taken, answered;
    _Atomic word wait_until;
    char gap[128];
    _Atomic unsigned claimed, posted;
    word launch, kernel, numbers[3];
    unsigned number_count, line, column, block[3], thread[3];
    struct { unsigned len; char bytes[1024]; } file, message;
} Mailbox;

typedef struct { Mailbox *mailbox; word launch, kernel; } Ticket;
typedef struct { Ticket ticket; unsigned line; } Culprit;

static __thread int ticket_position, next_line;
static Culprit recorded;
static struct { Mailbox *_Atomic mailbox; word stream; unsigned number; } blocked[4096];
_Atomic word holds, timeouts;

void panic_in(int position, int line) { ticket_position = position; next_line = line; }

static __thread char named[128];
static __thread int named_line;

void panic_in_kernel(char *name, int position, int line) {
    snprintf(named, sizeof named, "%s", name);
    ticket_position = position, named_line = line;
}

static Culprit blame(void **parameters) {
    Culprit culprit = {*(Ticket *)parameters[ticket_position], next_line};
    next_line = 0;
    return culprit;
}

static void post(Culprit culprit, word stream) {
    Mailbox *mailbox = culprit.ticket.mailbox;
    unsigned number = mailbox->taken + 1;
    if (mailbox->claimed >= number) return;
    mailbox->claimed = number;
    mailbox->launch = culprit.ticket.launch;
    mailbox->kernel = culprit.ticket.kernel;
    mailbox->line = culprit.line;
    mailbox->file.len = sprintf(mailbox->file.bytes, "mock.rs");
    mailbox->message.len = sprintf(mailbox->message.bytes, "{} of {}, {}");
    mailbox->numbers[0] = 7, mailbox->numbers[1] = 3, mailbox->number_count = 2;
    mailbox->posted = number;
    if (culprit.ticket.launch > mailbox->wait_until) return;
    word slot = holds++;
    blocked[slot].stream = stream, blocked[slot].number = number, blocked[slot].mailbox = mailbox;
}

void launch_may_panic(char *name, word stream, void **parameters) {
    if (named_line && !strcmp(name, named)) next_line = named_line, named_line = 0;
    if (next_line && setting("CAPTURING", 0)) recorded = blame(parameters);
    if (next_line) post(blame(parameters), stream);
}

void node_may_panic(void *node) { if (next_line) recorded = blame(((void ***)node)[5]); }

void replay_may_panic(word stream) { if (recorded.line) post(recorded, stream); }

void wait_for_kernels(word stream) {
    for (word slot = 0; slot < holds; slot++) {
        Mailbox *mailbox = blocked[slot].mailbox;
        if (!mailbox || (stream != (word)-1 && stream != blocked[slot].stream)) continue;
        int patience = 10000;
        while (mailbox->answered < blocked[slot].number && --patience) usleep(1000);
        timeouts += !patience;
    }
}
"""
