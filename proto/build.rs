//! Compiles the `.proto` files with protox, so that a build needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// Stored messages that `tabletide-common` implements by hand.
const COMMON_TYPES: [(&str, &str); 8] = [
    ("PlanId", "ids::PlanId"),
    ("FunctionId", "ids::FunctionId"),
    ("TableId", "ids::TableId"),
    ("Epoch", "ids::Epoch"),
    ("BatchId", "ids::BatchId"),
    ("Attempt", "ids::Attempt"),
    ("Name", "Name"),
    ("Timestamp", "Timestamp"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=tabletide");
    let public = protos_in("tabletide/v1")?;
    let descriptors = PathBuf::from(env::var("OUT_DIR")?).join("public_descriptors.bin");
    fs::write(descriptors, protox::compile(&public, ["."])?.encode_to_vec())?;

    let grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    let mut builder =
        tonic_prost_build::configure().build_client(grpc).build_server(grpc).bytes(".");
    for (message, path) in COMMON_TYPES {
        builder = builder.extern_path(
            format!(".tabletide.stored.v1.{message}"),
            format!("::tabletide_common::{path}"),
        );
    }
    let all = [public, protos_in("tabletide/stored/v1")?, protos_in("tabletide/worker/v1")?];
    Ok(builder.compile_fds(protox::compile(all.concat(), ["."])?)?)
}

fn protos_in(folder: &str) -> std::io::Result<Vec<PathBuf>> {
    let mut files: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.sort();
    Ok(files)
}
