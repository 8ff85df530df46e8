//! The host's end of each GPU's [`Ring`].

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ferrokern_abi::print::{Queue, Ring};

use super::{output, render};
use crate::base::fork::lock;
use crate::base::{Device, Error, PerDevice, Result};
use crate::driver;

/// The interval at which a ring is polled. It grows while nothing is printed.
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// How long to wait for a chunk that a thread has begun to send. Only a GPU that has faulted or is
/// stopped in a debugger takes this long.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most chunks that the polling thread reads before it lets go of the lock.
const BATCH: u64 = 1024;

/// What a GPU gets when it first loads a module that prints.
struct Connection {
    /// The device address of the [`Queue`].
    queue: usize,
    reader: &'static Mutex<Reader>,
}

static CONNECTIONS: PerDevice<Connection> = PerDevice::new();

/// Stores the address of the queue in a module's `global`. The caller must hold the GPU's lock for
/// loading, and nothing of the module may have been launched yet.
pub fn connect(device: Device, global: usize) -> Result<()> {
    let connection = CONNECTIONS.get_or_try_init(device, || Connection::open(device))?;
    // SAFETY: the global is a `u64`.
    unsafe { store(device, &connection.queue, global) }
}

/// Moves to the [`output`] all that the finished launches on `device` have printed.
pub(super) fn collect(device: Device) {
    // A forked child does not have its parent's ring.
    if let Some(connection) = CONNECTIONS.get(device)
        && driver::check_not_forked().is_ok()
    {
        lock(connection.reader).catch_up();
    }
}

/// Waits for each GPU that may print, and collects its text. Panics are left where they are.
pub fn wait_for_gpus() {
    for (device, _) in CONNECTIONS.iter() {
        // What a GPU has printed before it faulted is still worth seeing.
        let _ = device.gpu().map(driver::Gpu::synchronize);
        collect(device);
    }
}

impl Connection {
    fn open(device: Device) -> Result<Self> {
        let gpu = device.gpu().expect("only a GPU has a ring");
        let (bytes, reason) = (size_of::<Queue>(), "the GPU is full".into());
        let queue = gpu.allocate(bytes)?.ok_or(Error::OutOfMemory { device, bytes, reason })?;
        let ring = gpu.pin(size_of::<Ring>())? as *mut Ring;
        // SAFETY: the memory is new, large enough and never freed, and zeros are an empty ring. With
        // unified addressing, the GPU finds it at the host's address.
        let ring = unsafe {
            ring.write_bytes(0, 1);
            &*ring
        };
        // SAFETY: `queue` has just been allocated for this.
        unsafe { store(device, &Queue::new(ring), queue)? };
        let reader = &*Box::leak(Box::new(Mutex::new(Reader::new(ring, output::push))));
        let thread = std::thread::Builder::new().name("ferrokern-ring".into());
        thread.spawn(|| poll(reader)).map_err(|error| {
            Error::Unavailable(format!("a kernel that prints needs a thread on the host: {error}"))
        })?;
        Ok(Self { queue, reader })
    }
}

/// Copies `value` to the GPU, without waiting for any other work there.
///
/// # Safety
/// `target` must have room for it, and no kernel may be using that memory.
unsafe fn store<T>(device: Device, value: &T, target: usize) -> Result<()> {
    device.with_spare_stream(|stream| {
        let stream = stream.raw().expect("it is a GPU's stream");
        // SAFETY: the caller guarantees the target, and `value` is borrowed until the copy has ended.
        unsafe { stream.upload(std::ptr::from_ref(value).cast(), target, size_of::<T>())? };
        stream.synchronize()
    })
}

/// Keeps the ring from staying full, which would stop the kernel. Any thread may be waiting for that
/// kernel with any lock held, so this one makes no driver call and writes no output itself.
fn poll(reader: &Mutex<Reader>) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let count = lock(reader).read(BATCH);
        pause = if count == 0 { LONGEST_PAUSE.min(pause + pause / 4) } else { SHORTEST_PAUSE };
        std::thread::sleep(pause);
    }
}

struct Reader {
    ring: &'static Ring,
    /// It gets the text of whole messages.
    output: fn(&str),
    /// The stamp of the last chunk that was read.
    stamp: u64,
    /// The messages whose last chunk has not come, each under the stamp of its latest one.
    unfinished: HashMap<u64, Vec<u8>>,
}

impl Reader {
    fn new(ring: &'static Ring, output: fn(&str)) -> Self {
        Self { ring, output, stamp: 0, unfinished: HashMap::new() }
    }

    /// Reads up to `most` chunks, and returns how many there were.
    fn read(&mut self, most: u64) -> u64 {
        let (first, mut text) = (self.stamp, String::new());
        while self.stamp - first < most
            && let Some(chunk) = self.ring.receive(self.stamp + 1)
        {
            self.stamp += 1;
            let mut message = self.unfinished.remove(&chunk.previous).unwrap_or_default();
            message.extend(chunk.bytes());
            if chunk.is_last {
                text += &render::text_of(&message);
            } else {
                self.unfinished.insert(self.stamp, message);
            }
        }
        // This is stored even if it is not new, since a profiler that replays a kernel resets the ring.
        self.ring.release(self.stamp);
        (self.output)(&text);
        self.stamp - first
    }

    /// Reads every chunk that has been written. One of a finished launch may lie behind a slot that a
    /// kernel on another stream is still writing, so this waits for such slots.
    fn catch_up(&mut self) {
        let Some(newest) = self.ring.newest() else { return };
        let mut last_progress = Instant::now();
        while self.stamp < newest && last_progress.elapsed() < PATIENCE {
            match self.read(newest - self.stamp) {
                0 => std::thread::sleep(SHORTEST_PAUSE),
                _ => last_progress = Instant::now(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::thread;

    use ferrokern_abi::print::{Chunk, Queue, Ring, Tag};

    use super::Reader;

    thread_local!(static TEXT: RefCell<String> = const { RefCell::new(String::new()) });

    fn connect() -> (Queue, Reader) {
        // SAFETY: zeros are an empty ring.
        let ring = Box::leak(unsafe { Box::<Ring>::new_zeroed().assume_init() });
        (Queue::new(ring), Reader::new(ring, |text| TEXT.with_borrow_mut(|all| *all += text)))
    }

    /// Does what a GPU thread does.
    fn send(queue: &Queue, message: impl Iterator<Item = u8>) {
        let mut chunk = Chunk::EMPTY;
        for byte in message {
            while !chunk.try_push(byte) {
                chunk.restart_after(queue.send(&chunk, thread::yield_now));
            }
        }
        chunk.is_last = true;
        queue.send(&chunk, thread::yield_now);
    }

    #[test]
    fn threads_that_overfill_the_ring_lose_nothing_and_mix_no_lines() {
        const LINES: usize = 3000;
        let line = |thread: usize, number: usize| {
            format!("{thread} {number} {}\n", "é".repeat((number + thread) % 400))
        };
        let (queue, mut reader) = connect();
        thread::scope(|scope| {
            let queue = &queue;
            let print = move |thread| {
                for number in 0..LINES {
                    send(queue, [Tag::Text as u8].into_iter().chain(line(thread, number).bytes()));
                }
            };
            let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || print(thread)));
            while reader.ring.newest() < Some(Ring::SLOTS) {
                thread::yield_now();
            }
            while !threads.iter().all(|thread| thread.is_finished()) {
                reader.read(100);
            }
        });
        reader.catch_up();
        let mut counts = [0; 4];
        for found in TEXT.take().split_inclusive('\n') {
            let thread: usize = found[..1].parse().unwrap();
            assert_eq!(found, line(thread, counts[thread]));
            counts[thread] += 1;
        }
        assert_eq!(counts, [LINES; 4]);
    }

    #[test]
    fn a_damaged_message_is_reported() {
        let (queue, mut reader) = connect();
        let template = [&[Tag::Str as u8][..], &2u64.to_le_bytes(), b"{}"].concat();
        for value in [&[][..], &[200], &[Tag::Signed as u8, 0], &[Tag::Unsigned as u8, 17]] {
            send(&queue, template.iter().chain(value).copied());
            reader.catch_up();
            assert!(TEXT.take().contains("could not be formatted"), "{value:?}");
        }
    }
}
