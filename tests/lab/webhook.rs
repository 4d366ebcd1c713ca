//! A webhook on the laptop's loopback, and Prometheus's own check of a metrics file.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{INSTALL_SCRIPT, Lab, Run};

/// It notes a post before it answers, so a post is there to be read once kmend has ended.
const SERVER: &str = r#"
import http.server, os, sys, threading
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        takes = self.headers["Content-Type"] == "application/json" and not os.path.exists(sys.argv[1] + ".down")
        with open(sys.argv[1], "ab") as posts:
            posts.write(body + b"\n" if takes else b"")
        self.send_response(200 if takes else 503)
        self.end_headers()
    def log_message(self, *_):
        pass
server = http.server.HTTPServer(("127.0.0.1", 0), Hook)
print(server.server_port, flush=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
"#;

pub struct Webhook {
    pub url: String,
    posts: PathBuf,
    server: Child,
}

impl Lab {
    pub fn webhook(&self) -> Webhook {
        let posts = self.home().join("webhook-posts");
        let mut command = self.laptop("/usr/bin/python3");
        command.args(["-c", SERVER]).arg(&posts).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut server, mut port) = (command.spawn().unwrap(), String::new());
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut port).unwrap();
        Webhook { url: format!("http://127.0.0.1:{}/services/{}", port.trim(), Webhook::TOKEN), posts, server }
    }
}

impl Webhook {
    /// The secret part of the URL.
    pub const TOKEN: &str = "T0K3N-of-the-hook";

    /// The `text` of each post since the last call.
    pub fn take(&self) -> Vec<String> {
        let posts = fs::read_to_string(&self.posts).unwrap_or_default();
        fs::write(&self.posts, "").unwrap();
        let text = |body| serde_json::from_str::<serde_json::Value>(body).unwrap()["text"].as_str().unwrap().to_owned();
        posts.lines().map(text).collect()
    }

    /// It answers 503 meanwhile.
    pub fn while_down<T>(&self, work: impl FnOnce() -> T) -> T {
        let flag = self.posts.with_extension("down");
        fs::write(&flag, "").unwrap();
        let result = work();
        fs::remove_file(flag).unwrap();
        result
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        // `wait` closes its input, which ends it.
        let _ = self.server.wait();
    }
}

/// Fails unless `promtool check metrics` has nothing to say against the text.
pub fn check_metrics(text: &str) {
    let folder = Run::of(Command::new(INSTALL_SCRIPT).arg("promtool")).succeeded().stdout;
    let mut command = Command::new(Path::new(folder.trim_end()).join("promtool"));
    command.args(["check", "metrics"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = command.spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    Run::from(promtool.wait_with_output().unwrap()).succeeded();
}
