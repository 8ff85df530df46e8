/// An extent or a position along the three launch axes. `x` varies fastest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim3 {
    /// The fastest axis.
    pub x: u32,
    /// The middle axis.
    pub y: u32,
    /// The slowest axis.
    pub z: u32,
}

impl Dim3 {
    /// The triple `(x, y, z)`.
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// How many positions this extent holds.
    pub const fn volume(self) -> u64 {
        self.x as u64 * self.y as u64 * self.z as u64
    }

    /// The linear index of `position` within this extent, with `x` varying fastest.
    #[doc(hidden)]
    pub const fn rank_of(self, position: Self) -> u64 {
        (position.z as u64 * self.y as u64 + position.y as u64) * self.x as u64 + position.x as u64
    }

    /// The inverse of [`rank_of`](Self::rank_of).
    #[doc(hidden)]
    pub const fn position_of(self, rank: u64) -> Self {
        let (width, height) = (self.x as u64, self.y as u64);
        let row = rank / width;
        Self::new((rank % width) as u32, (row % height) as u32, (row / height) as u32)
    }
}

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        Self::new(x, 1, 1)
    }
}

impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Self {
        Self::new(x, y, 1)
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self::new(x, y, z)
    }
}

impl core::fmt::Display for Dim3 {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "({}, {}, {})", self.x, self.y, self.z)
    }
}
