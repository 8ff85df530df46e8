/// It has padding, and a field for which not all bytes are valid.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Settings {
    pub negate: bool,
    pub offset: f64,
}
