//! The supported Rust version, and the Docker images.

use std::{fs, process::Command};

use semver::{Version, VersionReq};
use serde_json::Value;

#[test]
fn locked_dependencies_support_the_minimum_rust_version() {
    let min_version = env!("CARGO_PKG_RUST_VERSION");
    assert!(
        fs::read_to_string("README.md").unwrap().contains(&format!("Rust {min_version} or later"))
    );
    let compiler: Version = format!("{min_version}.0").parse().unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--all-features", "--format-version=1"])
        .arg("--filter-platform=host-tuple")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert!(packages.iter().any(|package| package["name"] == "lance"));
    let mut too_new = Vec::new();
    for package in packages {
        if let Some(required) = package["rust_version"].as_str()
            && !VersionReq::parse(&format!(">={required}")).unwrap().matches(&compiler)
        {
            too_new.push(format!("{} {} needs {required}", package["name"], package["version"]));
        }
    }
    assert!(too_new.is_empty(), "Cargo.lock needs a newer Rust than {min_version}: {too_new:#?}");
}

#[test]
fn both_images_install_the_same_tools_on_their_declared_system() {
    let [lite, oss_fuzz] = [".clusterfuzzlite/Dockerfile", ".clusterfuzzlite/oss-fuzz/Dockerfile"]
        .map(|path| fs::read_to_string(path).unwrap());
    let (tools, _) = lite.split_once("COPY . ").unwrap();
    assert!(oss_fuzz.contains(tools));
    for path in [".clusterfuzzlite/project.yaml", ".clusterfuzzlite/oss-fuzz/project.yaml"] {
        let project = fs::read_to_string(path).unwrap();
        let system = project.lines().find_map(|line| line.strip_prefix("base_os_version: "));
        assert!(tools.contains(&format!("base-builder-rust:{}\n", system.unwrap())), "{path}");
    }
    // OSS-Fuzz's presubmit check requires this line.
    assert!(oss_fuzz.contains("http://www.apache.org/licenses/LICENSE-2.0"));
}
