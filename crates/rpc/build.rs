//! Generates the gateways' wire types. protox parses the files, so nobody needs `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["gateways.proto", "monitor.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().compile_fds(files)?)
}
