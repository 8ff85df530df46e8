//! What each kernel costs. `python -m benches.matmul_costs` writes this file.

use super::choice::Cost;

pub const HALF: &[Cost] = &[
    Cost { tile: [128, 256, 64], launch: 2000, piece: 1000, step: [600, 600] },
    Cost { tile: [128, 192, 64], launch: 2000, piece: 1000, step: [460, 460] },
    Cost { tile: [128, 128, 64], launch: 2000, piece: 1000, step: [330, 330] },
    Cost { tile: [64, 128, 64], launch: 2000, piece: 1000, step: [170, 170] },
    Cost { tile: [64, 64, 64], launch: 2000, piece: 1000, step: [130, 130] },
];

pub const SUMS: &[Cost] = &[
    Cost { tile: [128, 256, 64], launch: 2000, piece: 1000, step: [600, 600] },
    Cost { tile: [64, 128, 64], launch: 2000, piece: 1000, step: [170, 170] },
    Cost { tile: [128, 32, 64], launch: 2000, piece: 1000, step: [150, 150] },
];

pub const PLANES: &[Cost] = &[
    Cost { tile: [128, 128, 64], launch: 2000, piece: 1000, step: [2100, 2100] },
    Cost { tile: [128, 64, 64], launch: 2000, piece: 1000, step: [1250, 1250] },
    Cost { tile: [64, 64, 64], launch: 2000, piece: 1000, step: [800, 800] },
];

pub const DOUBLE: &[Cost] = &[
    Cost { tile: [128, 128, 32], launch: 2000, piece: 1000, step: [2400, 2400] },
    Cost { tile: [128, 64, 32], launch: 2000, piece: 1000, step: [1250, 1250] },
    Cost { tile: [128, 16, 32], launch: 2000, piece: 1000, step: [450, 450] },
    Cost { tile: [64, 16, 32], launch: 2000, piece: 1000, step: [300, 300] },
];

pub const MMAHALF: &[Cost] = &[
    Cost { tile: [128, 256, 64], launch: 2000, piece: 1000, step: [1160, 1160] },
    Cost { tile: [128, 128, 64], launch: 2000, piece: 1000, step: [650, 650] },
    Cost { tile: [64, 64, 64], launch: 2000, piece: 1000, step: [230, 230] },
];

pub const MMADOUBLE: &[Cost] = &[
    Cost { tile: [64, 64, 16], launch: 2000, piece: 1000, step: [380, 380] },
    Cost { tile: [32, 32, 16], launch: 2000, piece: 1000, step: [170, 170] },
];

pub const TILED: &[Cost] = &[
    Cost { tile: [128, 256, 8], launch: 2000, piece: 1000, step: [1500, 1500] },
    Cost { tile: [128, 128, 8], launch: 2000, piece: 1000, step: [870, 870] },
    Cost { tile: [64, 64, 16], launch: 2000, piece: 1000, step: [570, 570] },
    Cost { tile: [16, 256, 16], launch: 2000, piece: 1000, step: [850, 850] },
    Cost { tile: [32, 128, 16], launch: 2000, piece: 1000, step: [590, 590] },
    Cost { tile: [256, 16, 16], launch: 2000, piece: 1000, step: [880, 880] },
];
