//! A web server on loopback, to stand for a plugin registry or a network mirror.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Cursor, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;
use sha2::{Digest as _, Sha256};
use upjet::terraform::mirror::platform;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

pub(crate) struct Web {
    /// Such as `127.0.0.1:4000`.
    pub host: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    files: HashMap<String, Vec<u8>>,
    /// The token without which it refuses everything.
    token: Option<String>,
    /// The head of each request.
    requests: Vec<String>,
}

impl Web {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self {
            host: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        let state = web.state.clone();
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|it| answer(it, &state))
        });
        web
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    pub(crate) fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state
            .lock()
            .unwrap()
            .files
            .insert(path.into(), content.into());
    }

    pub(crate) fn require(&self, token: &str) {
        self.state.lock().unwrap().token = Some(token.into());
    }

    /// The requests since this was last asked.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// Serves `archive` as a network mirror does. `address` is such as `example.org/acme/demo`.
    pub(crate) fn mirror(&self, address: &str, version: &str, archive: Vec<u8>) {
        let hashes = [format!("zh:{:x}", Sha256::digest(&archive))];
        let archives = json!({"archives": {platform(): {"url": "plugin.zip", "hashes": hashes}}});
        self.put(
            &format!("/{address}/index.json"),
            json!({"versions": {version: {}}}).to_string(),
        );
        self.put(&format!("/{address}/{version}.json"), archives.to_string());
        self.put(&format!("/{address}/plugin.zip"), archive);
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let head = head.join("\n");
    let mut state = state.lock().unwrap();
    state.requests.push(head.clone());
    let is_refused = state
        .token
        .as_ref()
        .is_some_and(|it| !head.contains(&format!("Bearer {it}")));
    let (status, body) = match state.files.get(head.split(' ').nth(1).unwrap_or_default()) {
        _ if is_refused => (401, &[][..]),
        Some(content) => (200, &content[..]),
        None => (404, &[][..]),
    };
    let head = format!(
        "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    // A client may refuse the rest.
    let _ = stream
        .write_all(head.as_bytes())
        .and_then(|()| stream.write_all(body));
}

/// An archive with these files, and whatever `finish` adds.
pub(crate) fn zipped(
    files: &[(&str, &[u8])],
    finish: impl FnOnce(&mut ZipWriter<Cursor<Vec<u8>>>),
) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in files {
        writer.start_file(*name, options).unwrap();
        writer.write_all(content).unwrap();
    }
    finish(&mut writer);
    writer.finish().unwrap().into_inner()
}
