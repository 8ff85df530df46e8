fn main() -> Result<(), ferrokern_builder::Error> {
    ferrokern_builder::build_tuned("tuned.rs", "tuned.json")?;
    ferrokern_builder::build("all-kinds")
}
