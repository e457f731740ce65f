//! A scripted Chat Completions server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<(String, String)>,
}

impl Turn {
    pub fn and(mut self, other: Turn) -> Self {
        self.calls.extend(other.calls);
        self
    }
}

pub fn say(text: &str) -> Turn {
    Turn {
        text: text.into(),
        calls: Vec::new(),
    }
}

pub fn done() -> Turn {
    say("Done. All tests pass.")
}

pub fn call(name: &str, arguments: Value) -> Turn {
    let arguments = arguments
        .as_str()
        .map_or(arguments.to_string(), str::to_owned);
    Turn {
        text: String::new(),
        calls: vec![(name.into(), arguments)],
    }
}

pub fn shell(command: &str) -> Turn {
    call("shell", json!({"command": command}))
}

pub fn read(path: &str) -> Turn {
    call("read_file", json!({"path": path}))
}

pub fn write(path: &str, content: &str) -> Turn {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Turn {
    call(
        "edit_file",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

#[derive(Clone, Default)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// After the body, the connection stays open and silent.
    pub stalls: bool,
}

impl Response {
    pub fn error(status: u16, message: &str) -> Self {
        Self {
            status,
            body: json!({"error": {"message": message}}).to_string(),
            ..Self::default()
        }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// The first half of the stream.
    pub fn cut(mut self) -> Self {
        self.body.truncate(self.body.find("\n\n").unwrap() + 10);
        self
    }
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub head: String,
    pub raw: String,
    pub body: Value,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn results(&self) -> Vec<String> {
        let results = self
            .messages()
            .iter()
            .filter(|message| message["role"] == "tool");
        results
            .map(|message| message["content"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    pub fn tokens(&self) -> usize {
        self.raw.len() / 4
    }

    /// A call's id carries its turn, so the history says where the script goes on.
    pub fn turn(&self) -> usize {
        let turns = self
            .messages()
            .iter()
            .filter(|message| message["role"] == "assistant");
        turns.fold(0, |next, turn| {
            turn["tool_calls"][0]["id"]
                .as_str()
                .and_then(|id| id.split('_').nth(1)?.parse().ok())
                .unwrap_or(next)
                + 1
        })
    }

    /// The last turn repeats. A request without tools is for a summary.
    pub fn follow(&self, script: &[Turn]) -> Response {
        if self.tools().is_empty() {
            self.answer(&say("A summary."))
        } else {
            self.answer(&script[self.turn().min(script.len() - 1)])
        }
    }

    pub fn answer(&self, turn: &Turn) -> Response {
        let call = |(index, (name, arguments)): (usize, &(String, String))| {
            json!({
                "index": index,
                "id": format!("call_{}_{index}", self.turn()),
                "function": {"name": name, "arguments": arguments},
            })
        };
        let delta = json!({
            "content": turn.text,
            "tool_calls": turn.calls.iter().enumerate().map(call).collect::<Vec<_>>(),
        });
        let closing = json!({
            "choices": [{"delta": {}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": self.tokens(), "completion_tokens": 20},
        });
        let body = format!(
            "data: {}\n\ndata: {closing}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"delta": delta}]})
        );
        Response {
            status: 200,
            body,
            ..Response::default()
        }
        .with("content-type", "text/event-stream")
    }

    /// As providers demand: each call is answered before anything else is said.
    fn is_well_formed(&self) -> bool {
        let mut open = Vec::new();
        for message in self.messages() {
            match message.get("tool_call_id") {
                Some(id) if open.first() == Some(&id) => _ = open.remove(0),
                None if open.is_empty() => open.extend(
                    message["tool_calls"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(|call| &call["id"]),
                ),
                _ => return false,
            }
        }
        open.is_empty()
    }
}

type Handler = Box<dyn FnMut(&Request) -> Response + Send>;

pub struct Model {
    pub origin: String,
    shared: Arc<Mutex<(Handler, Vec<Request>)>>,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Mutex::new((
            Box::new(|request: &Request| request.answer(&done())) as Handler,
            Vec::new(),
        )));
        let model = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            shared: shared.clone(),
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || serve(stream, &shared));
            }
        });
        model
    }

    pub fn serve(&self, handler: impl FnMut(&Request) -> Response + Send + 'static) {
        self.shared.lock().unwrap().0 = Box::new(handler);
    }

    pub fn script(&self, turns: impl Into<Vec<Turn>>) {
        let turns = turns.into();
        self.serve(move |request| request.follow(&turns));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().unwrap().1.clone()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("no request was made")
    }
}

fn serve(mut stream: TcpStream, shared: &Mutex<(Handler, Vec<Request>)>) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut raw = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut raw).ok()?;
    let raw = String::from_utf8(raw).expect("a request is UTF-8");
    let path = head.first()?.split(' ').nth(1)?.to_owned();
    let request = Request {
        path,
        head: head.join("\n"),
        body: serde_json::from_str(&raw).unwrap_or_default(),
        raw,
    };
    let response = {
        let (handler, requests) = &mut *shared.lock().unwrap();
        let response = if request.is_well_formed() {
            handler(&request)
        } else {
            Response::error(400, "a call has no result")
        };
        requests.push(request);
        response
    };
    let headers: String = response
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    stream
        .write_all(
            format!(
                "HTTP/1.1 {} X\r\nconnection: close\r\n{headers}\r\n{}",
                response.status, response.body
            )
            .as_bytes(),
        )
        .ok()?;
    response.stalls.then(|| _ = reader.read(&mut [0]))
}
