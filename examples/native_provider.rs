//! A provider in pure Rust, with `Terraformed` written by hand: each `Note` is a file in a
//! directory.
//!
//! ```sh
//! cargo run --example native_provider -- --install-crds --kubeconfig ~/.kube/config
//! ```
//!
//! ```yaml
//! apiVersion: notes.example.org/v1beta1
//! kind: ProviderConfig
//! metadata: {name: default}
//! spec: {credentials: {source: None}, configuration: {directory: /tmp}}
//! ---
//! apiVersion: text.notes.example.org/v1alpha1
//! kind: Note
//! metadata: {name: shopping}
//! spec: {forProvider: {text: milk}}
//! ```

use std::{io::ErrorKind, path::PathBuf, process::ExitCode};

use serde::{Deserialize, Serialize};
use tokio::fs;
use upjet::{
    Block, Definition, Error, ExternalName, Field, Native, Result, Settings, Terraformed, Type,
};

#[derive(Serialize, Deserialize)]
struct Note {
    name: String,
    text: String,
    words: usize,
}

#[derive(Deserialize)]
struct Notebook {
    directory: PathBuf,
}

impl Terraformed for Note {
    const TYPE: &'static str = "notes_text_note";

    fn settings() -> Settings {
        Settings::new().external_name(ExternalName::argument("name"))
    }

    fn schema() -> Option<Block> {
        let fields = Block::new()
            .field("name", Field::required(Type::String).replaces())
            .field(
                "text",
                Field::required(Type::String).describe("What the note says."),
            )
            .field(
                "words",
                Field::computed(Type::Number).describe("How long it is."),
            );
        Some(fields.describe("A text file."))
    }
}

impl Native for Note {
    type Config = Notebook;

    async fn create(&mut self, notebook: &Notebook) -> Result<()> {
        let path = notebook.path_of(self).map_err(Error::nothing_created)?;
        Ok(fs::write(path, &self.text).await?)
    }

    async fn read(self, notebook: &Notebook) -> Result<Option<Self>> {
        match fs::read_to_string(notebook.path_of(&self)?).await {
            Ok(text) => Ok(Some(Self {
                words: text.split_whitespace().count(),
                text,
                ..self
            })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn update(&mut self, _prior: &Self, notebook: &Notebook) -> Result<()> {
        self.create(notebook).await
    }

    async fn delete(&self, notebook: &Notebook) -> Result<()> {
        Ok(fs::remove_file(notebook.path_of(self)?).await?)
    }
}

impl Notebook {
    fn path_of(&self, note: &Note) -> Result<PathBuf> {
        // Users choose the external name, so it must not lead out of the directory.
        if note.name.contains('/') {
            return Err(Error::new("a note's name cannot contain a slash").do_not_retry());
        }
        Ok(self.directory.join(format!("{}.txt", note.name)))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    Definition::new("provider-notes", "notes.example.org")
        .native::<Note>()
        .main()
        .await
}
