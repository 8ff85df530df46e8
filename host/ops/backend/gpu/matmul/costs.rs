//! What each kernel costs. `python -m benches.matmul_costs` writes the numbers.

/// The nanoseconds that one kernel takes. Only their ratios matter much, and those hold for other cards.
pub struct Cost {
    /// The rows, columns and step of K of one piece.
    pub tile: [usize; 3],
    /// The blocks that work on it.
    pub blocks: usize,
    pub launch: u32,
    /// For the start of a piece, and its write to C.
    pub piece: u32,
    /// For a step of K: if each multiprocessor has one piece, and if it has several.
    pub step: [u32; 2],
}

pub const HOPPER: &[Cost] = &[
    Cost { tile: [256, 256, 64], blocks: 2, launch: 2581, piece: 2163, step: [596, 594] },
    Cost { tile: [256, 192, 64], blocks: 2, launch: 2807, piece: 1447, step: [444, 467] },
    Cost { tile: [128, 128, 64], blocks: 1, launch: 2336, piece: 916, step: [294, 319] },
    Cost { tile: [128, 64, 64], blocks: 1, launch: 2074, piece: 625, step: [208, 223] },
];

pub const HALF: &[Cost] = &[
    Cost { tile: [192, 192, 64], blocks: 1, launch: 2067, piece: 2516, step: [666, 685] },
    Cost { tile: [64, 64, 64], blocks: 1, launch: 2139, piece: 385, step: [156, 153] },
];

pub const PLANES: &[Cost] = &[
    Cost { tile: [128, 128, 64], blocks: 1, launch: 4060, piece: 1230, step: [1838, 2008] },
    Cost { tile: [192, 64, 64], blocks: 1, launch: 3992, piece: 1088, step: [1393, 1581] },
    Cost { tile: [128, 64, 64], blocks: 1, launch: 3638, piece: 670, step: [1078, 1184] },
];

pub const DOUBLE: &[Cost] = &[
    Cost { tile: [128, 128, 32], blocks: 1, launch: 3729, piece: 2291, step: [2134, 2192] },
    Cost { tile: [192, 64, 32], blocks: 1, launch: 2774, piece: 2272, step: [1629, 1668] },
    Cost { tile: [128, 64, 32], blocks: 1, launch: 3231, piece: 933, step: [1137, 1193] },
    Cost { tile: [128, 16, 32], blocks: 1, launch: 2793, piece: 0, step: [407, 495] },
    Cost { tile: [64, 16, 32], blocks: 1, launch: 2205, piece: 253, step: [267, 275] },
];

pub const MMAHALF: &[Cost] = &[
    Cost { tile: [128, 256, 64], blocks: 1, launch: 342, piece: 3805, step: [1052, 1062] },
    Cost { tile: [128, 128, 64], blocks: 1, launch: 1507, piece: 1701, step: [657, 567] },
    Cost { tile: [64, 64, 64], blocks: 1, launch: 1356, piece: 909, step: [265, 207] },
];

pub const MMADOUBLE: &[Cost] = &[
    Cost { tile: [64, 64, 16], blocks: 1, launch: 1281, piece: 1366, step: [505, 369] },
    Cost { tile: [32, 32, 16], blocks: 1, launch: 1478, piece: 420, step: [211, 151] },
];

pub const TILED: &[Cost] = &[
    Cost { tile: [128, 256, 8], blocks: 1, launch: 0, piece: 6195, step: [1468, 1465] },
    Cost { tile: [128, 128, 8], blocks: 1, launch: 785, piece: 3303, step: [755, 753] },
    Cost { tile: [64, 64, 16], blocks: 1, launch: 1734, piece: 831, step: [583, 537] },
    Cost { tile: [16, 256, 16], blocks: 1, launch: 1914, piece: 981, step: [719, 651] },
    Cost { tile: [32, 128, 16], blocks: 1, launch: 1753, piece: 872, step: [611, 556] },
    Cost { tile: [256, 16, 16], blocks: 1, launch: 1977, piece: 911, step: [792, 743] },
];
