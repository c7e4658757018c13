"""The gateway, against servers of the test's own. Every connection stays on the loopback."""

import base64
import http.client
import json
import os
import resource
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest

from keiyaku import KeiyakuError
from keiyaku.sandbox.backends.listeners import Listeners
from keiyaku.sandbox.model import Network
from keiyaku.sandbox.network import resolver, streams
from keiyaku.sandbox.network.gateway import Gateway

KEY = "made-up-real-key"


class Handler(BaseHTTPRequestHandler):
    """A web server that records its requests. It also plays the user's proxy."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")

    def do_POST(self):
        """Sends each chunk of the body back as soon as it has come."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while size := int(self.rfile.readline(), 16):
            self.wfile.write(self.rfile.read(size + 2))
        self.rfile.readline()

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False  # It answers what comes through the tunnel itself.

    def log_message(self, *_):
        pass


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    def start(host="127.0.0.1", tls=None, handler=Handler):
        server = stack.enter_context(ThreadingHTTPServer((host, 0), handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen = []
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    return start


@pytest.fixture
def gateway(stack):
    def start(env=None, reach="web", **network):
        opened = Gateway(Network(reach=reach, **network), env or {})
        stack.callback(opened.close)
        listeners = Listeners(opened)
        opened.port = listeners.listen_here()
        stack.callback(listeners.close)
        return opened

    return start


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """What names under `.test` resolve to, and which were asked for. No real resolver is asked."""
    real = resolver.resolve

    def resolve(target):
        if target.address or target.is_loopback:
            return real(target)
        resolve.asked.append(target.host)
        return [ip_address(each) for each in resolve.known.get(target.host, [])]

    resolve.known = {}
    resolve.asked = []
    monkeypatch.setattr(resolver, "resolve", resolve)
    return resolve


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    command += " -keyout key -out cert -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "cert", directory / "key")
    return context, str(directory / "cert")


def connect(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), timeout=30)


def send(gateway, text):
    with connect(gateway) as client:
        client.sendall(text.encode())
        return client.makefile("rb").read().decode()


def get(gateway, resource, headers="", method="GET"):
    return send(gateway, f"{method} {resource} HTTP/1.1\r\n{headers}\r\n")


def get_by_tunnel(gateway, host, port):
    client = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=30)
    client.set_tunnel(host, port)
    client.request("GET", "/inner", headers={"Connection": "close"})
    with client.getresponse() as response:
        body = response.read().decode()
    client.close()
    return body


def test_an_allowed_host_is_reached_plainly_and_by_tunnel_at_the_address_that_was_judged(
    gateway, serve, names
):
    server = serve()
    names.known["app.test"] = ["127.0.0.1"]
    opened = gateway(hosts=["app.test"])
    headers = "Host: other.test\r\nProxy-Authorization: x\r\n"
    assert get(opened, f"http://APP.test.:{server.port}/a?b", headers).endswith("hello")
    assert get_by_tunnel(opened, "app.test", server.port) == "hello"
    path, seen = server.seen[0]
    assert (path, seen.get_all("Host")) == ("/a?b", [f"app.test:{server.port}"])
    assert "Proxy-Authorization" not in seen
    assert names.asked == ["app.test", "app.test"]


def test_a_refusal_names_the_host_and_the_command_and_is_remembered(gateway, names):
    opened = gateway(reach=("listed.test",))
    for answer in (get(opened, "http://b.test/"), get(opened, "b.test:80", method="CONNECT")):
        assert answer.startswith("HTTP/1.1 403 ")
        assert answer.endswith("keiyaku allow --host b.test\n")
    assert names.asked == []
    assert [each.allow for each in opened.take_refusals()] == [("--host", "b.test")]
    assert opened.take_refusals("another failure") == []
    assert len(opened.take_refusals("cannot fetch b.test")) == 1


def test_with_no_network_only_the_endpoint_is_reached(gateway, serve, names):
    server = serve()
    names.known["model.test"] = ["127.0.0.1"]
    opened = gateway(reach="disabled", endpoints=[f"http://model.test:{server.port}/v1"])
    assert get_by_tunnel(opened, "model.test", server.port) == "hello"
    refused = get(opened, "http://other.test/")
    assert "has no network" in refused
    assert "allow" not in refused


def test_endpoints_on_the_loopback_become_machine_ports(gateway, serve):
    urls = ["http://localhost/v1", "https://[::1]/", "http://127.0.0.2:81", "https://a.test:9", "?"]
    assert gateway(endpoints=urls, ports=[5]).machine_ports == [5, 80, 81, 443]
    server = serve("127.0.0.2")
    ours, theirs = socket.socketpair()
    gateway(endpoints=[f"http://127.0.0.2:{server.port}"]).serve_port(server.port, theirs)
    with ours:
        ours.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert ours.makefile("rb").read().endswith(b"hello")


def test_a_second_request_on_one_connection_reaches_nobody(gateway, serve):
    server = serve()
    opened = gateway(reach=(), ports=[server.port])
    first = f"GET http://localhost:{server.port}/1 HTTP/1.1\r\nConnection: keep-alive\r\n\r\n"
    answer = send(opened, first + "GET http://other.test/2 HTTP/1.1\r\n\r\n")
    assert "Connection: close" in answer
    assert [path for path, _ in server.seen] == ["/1"]


@pytest.mark.parametrize(
    "text",
    [
        "nonsense\r\n\r\n",
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "CONNECT a.test:99999 HTTP/1.1\r\n\r\n",
        "GET ftp://a.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test@b.test/ HTTP/1.1\r\n\r\n",
        "GET http://$(id).test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nA: b\rHost: c\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        pytest.param("GET http://a.test/ HTTP/1.1\r\n" + "A: b\r\n" * 20_000, id="many headers"),
        pytest.param("GET /" + "a" * 100_000, id="long line"),
    ],
)
def test_a_malformed_request_is_refused(gateway, names, text):
    assert send(gateway(), text).startswith("HTTP/1.1 400 ")
    assert names.asked == []


def test_the_user_s_proxy_gets_its_login_and_the_names_that_cannot_be_resolved(gateway, serve):
    theirs = serve()
    url = f"http://me:made%40up@127.0.0.1:{theirs.port}"
    opened = gateway(
        {"HTTP_PROXY": url, "https_proxy": url, "PIP_PROXY": url, "NO_PROXY": "x.test"}
    )
    assert get(opened, "http://a.test/file").endswith("hello")
    assert get_by_tunnel(opened, "a.test", 443) == "hello"
    login = "Basic " + base64.b64encode(b"me:made@up").decode()
    seen = [(path, headers["Proxy-Authorization"]) for path, headers in theirs.seen]
    assert seen == [("http://a.test/file", login), ("a.test:443", login), ("/inner", None)]
    assert "cannot be resolved" in get(opened, "http://in.x.test/")
    variables = opened.variables(opened.port)
    assert variables["PIP_PROXY"] == variables["HTTP_PROXY"] == f"http://127.0.0.1:{opened.port}"
    assert "x.test" not in json.dumps(variables)


def test_with_the_host_s_network_the_user_s_proxy_variables_stay():
    env = {"HTTPS_PROXY": "http://proxy.test:3128"}
    assert Gateway(Network(reach="host"), env | {"OTHER": "x"}).variables(None) == env


def test_the_user_s_proxy_may_speak_socks_or_tls(gateway, serve, certificate):
    class Socks(Handler):
        def handle(self):
            for count, reply in ((4, b"\5\2"), (7, b"\1\0"), (13, b"\5\0\0\1" + bytes(6))):
                self.server.seen.append(self.rfile.read(count))
                self.wfile.write(reply)
            super().handle()

    socks = serve(handler=Socks)
    opened = gateway({"ALL_PROXY": f"socks5h://me:pw@127.0.0.1:{socks.port}"})
    assert get(opened, "http://a.test/").endswith("hello")
    assert socks.seen[:3] == [b"\5\2\0\2", b"\1\2me\2pw", b"\5\1\0\3\6a.test\0P"]
    context, authority = certificate
    env = {
        "HTTPS_PROXY": f"https://localhost:{serve(tls=context).port}",
        "SSL_CERT_FILE": authority,
    }
    assert get_by_tunnel(gateway(env), "a.test", 443) == "hello"


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(gateway):
    answer = get(gateway({"http_proxy": "gopher://me:made-up@localhost"}), "http://a.test/")
    assert "$http_proxy is not" in answer
    assert "made-up" not in answer


def test_the_variables_lead_curl_and_git_to_the_proxy(gateway, tmp_path):
    opened = gateway(reach=())
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **opened.variables(opened.port)}
    for command in ("curl -f http://curl.test", "git ls-remote https://git.test/a"):
        subprocess.run(command.split(), env=env, cwd=tmp_path, capture_output=True)
    assert [str(each.target) for each in opened.take_refusals()] == ["curl.test:80", "git.test:443"]


@pytest.fixture
def model(gateway, serve, certificate):
    """A server behind TLS, a gateway with a route to it, the route's path, and a header for it."""
    context, authority = certificate
    server = serve(tls=context)
    opened = gateway({"NODE_EXTRA_CA_CERTS": authority}, reach="disabled")
    route = opened.inject(opened.port, f"https://localhost:{server.port}/v1", KEY)
    assert KEY not in route.url + route.key
    return server, opened, urlsplit(route.url).path, route.key


def test_a_route_puts_the_real_key_only_where_a_key_belongs(model):
    server, opened, path, key = model
    headers = f"X-Api-Key: {key}\r\nAuthorization: Bearer {key}\r\nApi-Version: {key}\r\n"
    headers += "Host: other.test\r\nX-Forwarded-Host: other.test\r\n"
    assert get(opened, f"{path}/messages?beta=1", headers).endswith("hello")
    ((seen_path, seen),) = server.seen
    assert seen_path == "/v1/messages?beta=1"
    assert dict(seen) == {
        "Host": f"localhost:{server.port}",
        "Connection": "close",
        "X-Api-Key": KEY,
        "Authorization": f"Bearer {KEY}",
        "Api-Version": key,
    }


def test_a_route_serves_an_agent_that_ignores_no_proxy(model):
    _, opened, path, key = model
    header = f"X-Api-Key: {key}\r\n"
    assert get(opened, f"http://127.0.0.1:{opened.port}{path}", header).endswith("hello")
    tunnel = f"CONNECT 127.0.0.1:{opened.port} HTTP/1.1\r\n\r\n"
    assert send(opened, f"{tunnel}GET {path} HTTP/1.1\r\n{header}\r\n").endswith("hello")


def test_a_route_refuses_other_keys_and_other_paths(model):
    server, opened, path, key = model
    header = f"X-Api-Key: {key}\r\n"
    other = opened.inject(opened.port, f"https://localhost:{server.port}/v2", "made-up-other")
    answers = [get(opened, path), get(opened, path, f"X-Api-Key: {other.key}\r\n")]
    answers.append(get(opened, path, header, method="TRACE"))
    for ending in ("/../v2", "/%2e%2e/v2", "x", "@other.test/"):
        answers.append(get(opened, path + ending, header))
    assert {answer.split()[1] for answer in answers} == {"403"}
    assert server.seen == []


def test_a_route_streams_both_ways(model):
    _, opened, path, key = model
    with connect(opened) as client, client.makefile("rb") as answer:
        head = f"POST {path} HTTP/1.1\r\nX-Api-Key: {key}\r\nTransfer-Encoding: chunked\r\n\r\n"
        client.sendall(head.encode())
        while answer.readline().strip():
            pass
        for event in (b"data: one", b"data: " + b"long" * 100_000):
            client.sendall(b"%x\r\n%s\r\n" % (len(event), event))
            assert answer.readline().strip() == event
        client.sendall(b"0\r\n\r\n")
        assert answer.read() == b""


def test_a_route_carries_an_upgrade(model):
    _, opened, path, key = model
    with connect(opened) as client, client.makefile("rb") as answer:
        headers = f"X-Api-Key: {key}\r\nConnection: Upgrade\r\nUpgrade: echo\r\n"
        client.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())
        while answer.readline().strip():
            pass
        client.sendall(b"frame\n")
        assert answer.readline() == b"FRAME\n"


def test_a_route_sends_no_key_to_a_server_that_it_does_not_trust(gateway, serve, certificate):
    server = serve(tls=certificate[0])
    opened = gateway()
    route = opened.inject(opened.port, f"https://localhost:{server.port}", KEY)
    answer = get(opened, urlsplit(route.url).path, f"X-Api-Key: {route.key}\r\n")
    assert "CERTIFICATE_VERIFY_FAILED" in answer
    assert server.seen == []


@pytest.mark.parametrize(("url", "key"), [("a.test", KEY), ("https://a.test", "a\r\nHost: b")])
def test_a_bad_endpoint_or_key_gets_no_route(gateway, url, key):
    with pytest.raises(KeiyakuError):
        gateway().inject(1, url, key)


def test_connections_are_bounded_and_closing_ends_them_all(monkeypatch, stack):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 256))
    assert streams.most_connections() == 64
    server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=128))
    port = server.getsockname()[1]
    opened = Gateway(Network(reach="web", ports=[port]), {})
    threads = set(threading.enumerate())
    descriptors = len(os.listdir("/dev/fd"))
    statuses = []
    with ExitStack() as clients:
        for _ in range(70):
            ours, theirs = socket.socketpair()
            clients.enter_context(ours).sendall(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % port)
            opened.serve_proxy(theirs)
            with suppress(ConnectionResetError):
                statuses.append(ours.recv(12)[-3:])
        assert statuses.count(b"200") == 64
        opened.close()
        assert set(threading.enumerate()) <= threads
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_importing_the_gateway_does_not_load_ssl():
    code = "import sys, keiyaku.sandbox.network.gateway; sys.exit('ssl' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
