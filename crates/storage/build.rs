//! Compiles the stored formats' schema, without `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    prost_build::compile_fds(protox::compile(["formats.proto"], ["proto"])?)?;
    Ok(())
}
