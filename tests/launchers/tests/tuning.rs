use ferrokern::{Array, Device, LaunchConfig, Result};

ferrokern::include_kernels!(tuned);

#[test]
fn a_launcher_tunes_or_runs_one_candidate() -> Result<()> {
    let stream = Device::preferred()?.default_stream();
    let mut values = Array::zeros(&stream, &[3])?;
    tuned::bump(&stream, &mut values)?;
    // Only the second candidate takes this block.
    let config = LaunchConfig::new().block(128);
    tuned::bump_with(&stream, config, &mut values)?;
    tuned::bump_128(&stream, &mut values)?;
    assert!(tuned::bump_64_with(&stream, config, &mut values).is_err());
    assert_eq!(values.to_vec(&stream)?, [3.0; 3]);
    Ok(())
}

#[test]
fn the_program_carries_what_python_has_exported() -> Result<()> {
    let results = tuned::tuning::results()?;
    let is_it = |it: &&ferrokern::Tuned| it.card.starts_with("Stand-in") && it.call == "values=128";
    assert_eq!(results.iter().find(is_it).unwrap().choice, "THREADS=64");

    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/exported.json");
    std::fs::write(file, "").unwrap();
    tuned::tuning::export(file).unwrap();
    assert!(std::fs::read_to_string(file).unwrap().contains(r#""choice": "THREADS=64""#));
    Ok(())
}
