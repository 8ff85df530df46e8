fn main() -> Result<(), ferrokern_builder::Error> {
    ferrokern_builder::build("all-kinds")
}
