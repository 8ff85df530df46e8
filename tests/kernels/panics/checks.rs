pub fn positive(value: f32) -> f32 {
    assert!(value > 0.0, "{value} is not positive");
    value
}
