"""Enough of the Hub's HTTP API, on loopback, for the real client to push and pull repos."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = r"(?P<repo>[^/]+/[^/]+)"


@contextmanager
def running_hub():
    """Gives the endpoint, and the repos as {repo id: {path: content}}."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repos, server.endpoint = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.endpoint, server.repos
        finally:
            server.shutdown()


def digest(content):
    return hashlib.sha1(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def route(self):
        routes = {
            "/api/repos/create": self.create,
            "/api/validate-yaml": lambda: self.send({}),
            f"/api/models/{REPO}/preupload/.+": self.preupload,
            f"/api/models/{REPO}/commit/.+": self.commit,
            f"/api/models/{REPO}/tree/.+": self.tree,
            f"/api/models/{REPO}(/revision/.+)?": self.info,
            f"/{REPO}/resolve/[^/]+/(?P<path>.+)": self.file,
        }
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for pattern, handle in routes.items():
            if match := re.fullmatch(pattern, unquote(urlsplit(self.path).path)):
                parts = match.groupdict()
                if "repo" in parts:
                    self.repo = parts.pop("repo")
                    if self.repo not in self.server.repos:
                        break
                    self.files = self.server.repos[self.repo]
                return handle(**parts)
        return self.send({}, 404, {"X-Error-Code": "RepoNotFound"})

    do_GET = do_HEAD = do_POST = route

    def send(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    @property
    def head(self):
        return digest(repr([(path, len(data)) for path, data in self.files.items()]).encode())

    def create(self):
        request = json.loads(self.body)
        repo = f"{request['organization']}/{request['name']}"
        self.server.repos.setdefault(repo, {})
        self.send({"url": f"{self.server.endpoint}/{repo}"})

    def preupload(self):
        modes = {"uploadMode": "regular", "shouldIgnore": False}
        self.send({"files": [file | modes for file in json.loads(self.body)["files"]]})

    def commit(self):
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                self.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        url = f"{self.server.endpoint}/{self.repo}/commit/{self.head}"
        self.send({"commitUrl": url, "commitOid": self.head})

    def tree(self):
        self.send(
            [
                {"type": "file", "path": path, "size": len(data), "oid": digest(data)}
                for path, data in self.files.items()
            ]
        )

    def info(self):
        siblings = [{"rfilename": path} for path in self.files]
        self.send({"id": self.repo, "sha": self.head, "siblings": siblings})

    def file(self, path):
        headers = {"X-Repo-Commit": self.head}
        if path in self.files:
            self.send(self.files[path], 200, headers | {"ETag": f'"{digest(self.files[path])}"'})
        else:
            self.send({}, 404, headers | {"X-Error-Code": "EntryNotFound"})

    def log_message(self, *_):
        pass
