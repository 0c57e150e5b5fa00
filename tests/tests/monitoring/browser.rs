//! Headless Chromium, driven through its DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;
use yarnflow_testbed::wait_for;

const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
/// Chromium takes commands on descriptor 3 and answers on 4.
const SCRIPT: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    // Its sandbox refuses to run as root, as CI does.
    "--no-sandbox",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.*",
];

/// One tab.
pub(crate) struct Browser {
    process: Child,
    messages: Receiver<Value>,
    calls: u64,
    session: Option<Value>,
    /// Uncaught exceptions, and breaches of the page's security policy.
    pub(crate) errors: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let profile = TempDir::new().expect("a temporary directory");
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT, "sh"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("sh");
        let output = BufReader::new(process.stdout.take().expect("the output is piped"));
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let texts = output.split(0).map_while(Result::ok);
            texts.flat_map(|text| serde_json::from_slice(&text)).try_for_each(|it| sender.send(it))
        });
        let (session, errors) = (None, Vec::new());
        let mut browser = Self { process, messages, calls: 0, session, errors, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser
    }

    pub(crate) fn open(&mut self, url: &str) {
        let reply = self.call("Page.navigate", json!({"url": url}));
        assert!(reply["errorText"].is_null(), "cannot open {url}: {reply}");
        self.until(&format!("location.href === {}", json!(url)));
    }

    pub(crate) fn evaluate(&mut self, script: &str) -> Value {
        let reply =
            self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].clone()
    }

    #[track_caller]
    pub(crate) fn until(&mut self, condition: &str) {
        wait_for(condition, || {
            assert_eq!(self.errors, [""; 0]);
            (self.evaluate(condition) == true).then_some(())
        });
    }

    /// Waits until the element with that id shows `text`.
    #[track_caller]
    pub(crate) fn until_shown(&mut self, id: &str, text: &str) {
        self.until(&format!(
            "document.getElementById('{id}')?.innerText.includes({})",
            json!(text)
        ));
    }

    /// A PNG of a window of that size, in the `light` or the `dark` scheme.
    pub(crate) fn screenshot(&mut self, width: u32, height: u32, scheme: &str) -> Vec<u8> {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
        self.evaluate("dispatchEvent(new Event('resize'))");
        let reply = self.call("Page.captureScreenshot", json!({}));
        STANDARD.decode(reply["data"].as_str().expect("an image")).expect("base64")
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let missing = "Chromium answers; on Debian, `sudo apt-get install chromium`";
        let input = self.process.stdin.as_mut().expect("the input is piped");
        input.write_all(format!("{request}\0").as_bytes()).expect(missing);
        loop {
            let mut message = self.messages.recv_timeout(WAIT_TIMEOUT).expect(missing);
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.errors.push(message["params"].to_string());
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Its helper processes end with it.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
