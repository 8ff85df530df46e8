//! What each kernel costs. `python -m benches.matmul_costs` writes this file.

use super::choice::Cost;

pub const HALF: &[Cost] = &[
    Cost { tile: [128, 256, 64], launch: 2220, piece: 1967, step: [589, 634] },
    Cost { tile: [192, 192, 64], launch: 2400, piece: 2200, step: [670, 720] },
    Cost { tile: [128, 192, 64], launch: 2446, piece: 1490, step: [440, 479] },
    Cost { tile: [128, 128, 64], launch: 2482, piece: 927, step: [295, 315] },
    Cost { tile: [64, 128, 64], launch: 2270, piece: 525, step: [178, 195] },
    Cost { tile: [64, 64, 64], launch: 2110, piece: 384, step: [142, 149] },
];

pub const SUMS: &[Cost] = &[
    Cost { tile: [128, 256, 64], launch: 0, piece: 5707, step: [583, 598] },
    Cost { tile: [64, 128, 64], launch: 2256, piece: 1116, step: [167, 202] },
    Cost { tile: [128, 32, 64], launch: 2537, piece: 281, step: [198, 248] },
];

pub const PLANES: &[Cost] = &[
    Cost { tile: [128, 128, 64], launch: 3470, piece: 1703, step: [2064, 2223] },
    Cost { tile: [192, 64, 64], launch: 3600, piece: 1000, step: [1750, 1900] },
    Cost { tile: [128, 64, 64], launch: 3678, piece: 722, step: [1209, 1334] },
];

pub const DOUBLE: &[Cost] = &[
    Cost { tile: [128, 128, 32], launch: 3154, piece: 2588, step: [2129, 2166] },
    Cost { tile: [192, 64, 32], launch: 3059, piece: 1400, step: [1700, 1780] },
    Cost { tile: [128, 64, 32], launch: 3059, piece: 912, step: [1138, 1196] },
    Cost { tile: [128, 16, 32], launch: 2784, piece: 0, step: [401, 494] },
    Cost { tile: [64, 16, 32], launch: 2197, piece: 251, step: [262, 269] },
];

pub const MMAHALF: &[Cost] = &[
    Cost { tile: [128, 256, 64], launch: 327, piece: 3730, step: [1056, 1068] },
    Cost { tile: [128, 128, 64], launch: 1384, piece: 1754, step: [655, 564] },
    Cost { tile: [64, 64, 64], launch: 1351, piece: 932, step: [265, 211] },
];

pub const MMADOUBLE: &[Cost] = &[
    Cost { tile: [64, 64, 16], launch: 1233, piece: 1352, step: [501, 369] },
    Cost { tile: [32, 32, 16], launch: 1423, piece: 411, step: [211, 150] },
];

pub const TILED: &[Cost] = &[
    Cost { tile: [128, 256, 8], launch: 0, piece: 6206, step: [1462, 1466] },
    Cost { tile: [128, 128, 8], launch: 655, piece: 3275, step: [750, 750] },
    Cost { tile: [64, 64, 16], launch: 1739, piece: 812, step: [582, 536] },
    Cost { tile: [16, 256, 16], launch: 1991, piece: 942, step: [715, 643] },
    Cost { tile: [32, 128, 16], launch: 1786, piece: 853, step: [607, 550] },
    Cost { tile: [256, 16, 16], launch: 1895, piece: 929, step: [789, 740] },
];
