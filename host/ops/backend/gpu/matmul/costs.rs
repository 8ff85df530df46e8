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
    Cost { tile: [256, 256, 64], blocks: 2, launch: 2730, piece: 1497, step: [592, 606] },
    Cost { tile: [256, 192, 64], blocks: 2, launch: 2853, piece: 997, step: [445, 474] },
    Cost { tile: [128, 128, 64], blocks: 1, launch: 2325, piece: 800, step: [295, 318] },
    Cost { tile: [128, 64, 64], blocks: 1, launch: 2052, piece: 642, step: [164, 187] },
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
    Cost { tile: [128, 256, 8], blocks: 1, launch: 0, piece: 5494, step: [1383, 1385] },
    Cost { tile: [128, 128, 8], blocks: 1, launch: 779, piece: 2890, step: [749, 760] },
    Cost { tile: [64, 64, 16], blocks: 1, launch: 1652, piece: 791, step: [590, 542] },
    Cost { tile: [16, 256, 16], blocks: 1, launch: 1782, piece: 920, step: [734, 659] },
    Cost { tile: [32, 128, 16], blocks: 1, launch: 1681, piece: 790, step: [616, 567] },
    Cost { tile: [256, 16, 16], blocks: 1, launch: 1906, piece: 800, step: [788, 749] },
];
