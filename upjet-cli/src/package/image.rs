//! An image as one tar archive.
//!
//! The archive is both an OCI image layout and what `docker load` and Crossplane's CLI read.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    path::Path,
};

use serde::Deserialize;
use upjet::{Json, json};

use super::blob::{Archive, Blob, Layer, file_error};

/// Marks the layer with `package.yaml`, so that Crossplane fetches no other.
const XPKG: &str = "io.crossplane.xpkg";

pub(super) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// What a package is built on.
#[derive(Default)]
pub(super) struct Base {
    pub(super) architecture: Option<String>,
    environment: Vec<String>,
    layers: Vec<Layer>,
}

/// One entry of Docker's `manifest.json`, which holds paths inside the archive.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerManifest {
    config: String,
    layers: Vec<String>,
}

impl Base {
    /// Reads what `docker save` or `crane pull` wrote.
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        Self::parse(path).map_err(|error| {
            file_error(
                path,
                format_args!("cannot read it as an archive of one image: {error}"),
            )
        })
    }

    fn parse(path: &Path) -> io::Result<Self> {
        let [docker_manifest]: [DockerManifest; 1] =
            serde_json::from_reader(extract(path, "manifest.json")?.read()?)?;
        let config: Json =
            serde_json::from_reader(extract(path, &docker_manifest.config)?.read()?)?;
        let diff_ids = Vec::<String>::deserialize(&config["rootfs"]["diff_ids"])?;
        if diff_ids.len() != docker_manifest.layers.len() {
            return Err(io::Error::other(
                "its manifest and its configuration list different layers",
            ));
        }
        let environment = Option::deserialize(&config["config"]["Env"])?.unwrap_or_default();
        let mut layers = Vec::new();
        for (name, diff_id) in docker_manifest.layers.iter().zip(diff_ids) {
            let blob = extract(path, name)?;
            layers.push(Layer { blob, diff_id });
        }
        Ok(Self {
            architecture: config["architecture"]
                .as_str()
                .filter(|name| !name.is_empty())
                .map(Into::into),
            environment,
            layers,
        })
    }
}

/// Copies the file `name` out of a tar archive.
fn extract(archive: &Path, name: &str) -> io::Result<Blob> {
    for entry in tar::Archive::new(File::open(archive)?).entries_with_seek()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()? == Path::new(name) {
            let size = entry.size();
            let blob = Blob::write(|writer| io::copy(&mut entry, writer).map(drop))?;
            return if blob.size == size {
                Ok(blob)
            } else {
                Err(io::Error::other(format!("{name} is cut short")))
            };
        }
    }
    Err(io::Error::other(format!("it has no file {name}")))
}

/// A controller image that is also a Crossplane package.
pub(super) struct Image {
    pub(super) base: Base,
    pub(super) architecture: String,
    pub(super) entrypoint: Vec<String>,
    /// The controller and what it needs.
    pub(super) runtime: Vec<Layer>,
    /// The layer with `package.yaml`.
    pub(super) package: Layer,
}

/// The two small blobs that make an image of its layers.
pub(super) struct Description {
    pub(super) config: Blob,
    pub(super) manifest: Blob,
}

impl Image {
    pub(super) fn describe(&self) -> io::Result<Description> {
        let config = Blob::json(&self.config())?;
        let manifest = Blob::json(&self.manifest(&config))?;
        Ok(Description { config, manifest })
    }

    pub(super) fn write(&self, writer: &mut dyn Write) -> io::Result<()> {
        let Description { config, manifest } = self.describe()?;
        let index =
            json!({"schemaVersion": 2, "manifests": [manifest.descriptor("manifest.v1+json")]});
        let layers = || self.layers().map(|layer| &layer.blob);
        let layer_paths: Vec<_> = layers().map(Blob::path).collect();
        let docker_manifest = json!([{"Config": config.path(), "Layers": layer_paths}]);
        let distinct: BTreeMap<_, _> = layers()
            .chain([&config, &manifest])
            .map(|blob| (&blob.digest, blob))
            .collect();
        Archive::write(writer, |archive| {
            archive.text("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#)?;
            archive.text("index.json", &index.to_string())?;
            archive.text("manifest.json", &docker_manifest.to_string())?;
            for blob in distinct.into_values() {
                archive.blob(blob)?;
            }
            Ok(())
        })
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.base
            .layers
            .iter()
            .chain(&self.runtime)
            .chain([&self.package])
    }

    fn config(&self) -> Json {
        let diff_ids: Vec<_> = self.layers().map(|layer| &layer.diff_id).collect();
        let inherited = self.base.environment.iter().map(String::as_str);
        let environment: Vec<_> = inherited.chain(upjet_crd::IMAGE_ENVIRONMENT).collect();
        json!({
            "architecture": self.architecture,
            "os": "linux",
            "config": {
                "Entrypoint": self.entrypoint,
                "Env": environment,
                "User": "2000:2000",
                // Docker's format has no annotations. Crossplane's CLI restores them from labels.
                "Labels": {format!("{XPKG}:{}", self.package.blob.digest): "base"},
            },
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        })
    }

    fn manifest(&self, config: &Blob) -> Json {
        let mut layers: Vec<Json> = self.layers().map(Layer::descriptor).collect();
        if let Some(package) = layers.last_mut() {
            package["annotations"][XPKG] = "base".into();
        }
        json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": config.descriptor("config.v1+json"),
            "layers": layers,
        })
    }
}
