import base64
import hashlib
import json
import time

import pytest
from wheels.harness import T4, serving, wheels
from wheels.samples import TAGS, extension, wheel

NAME = f"ext-1.0+cu121torch2.4-{TAGS}.whl"
RELEASES = "/repos/o/r/releases?per_page=100"


@pytest.fixture
def body(tmp_path):
    return wheel(tmp_path, "ext-1.0+cu121torch2.4", {"_C.so": extension([75])}).read_bytes()


@pytest.fixture
def github(server, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    return server


def pick(source, package="ext"):
    return wheels("pick", package, "--from", source, *T4)


def cached(tmp_path):
    return [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def release(server, body, **fields):
    digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
    asset = {"browser_download_url": f"{server.url}/v1/{NAME}", "url": f"{server.url}/assets/7", "digest": digest}
    return json.dumps([{"assets": [asset], **fields}])


def test_a_pep_503_index_and_the_cache(server, body):
    server.routes["/simple/ext/"] = f'<a href="../../f/{NAME}#sha256={hashlib.sha256(body).hexdigest()}">x</a>'
    server.routes[f"/f/{NAME}"] = body
    first, second = pick(f"{server.url}/simple"), pick(f"{server.url}/simple/ext/")
    assert first.stdout == second.stdout == f"{server.url}/f/{NAME}\n"
    assert f"downloading {NAME}" in first.stderr
    assert [path for path, _ in server.requests].count(f"/f/{NAME}") == 1


def test_a_damaged_cache_entry_is_downloaded_again(server, body, tmp_path):
    server.routes[f"/{NAME}"] = body
    source = f"{server.url}/{NAME}#sha256={hashlib.sha256(body).hexdigest()}"
    pick(source)
    (entry,) = (tmp_path / "cache").rglob("*.whl")
    entry.write_bytes(b"rot")
    assert pick(source).exit_code == 0
    assert entry.read_bytes() == body


def test_with_no_hash_the_cache_follows_the_server(server, body, tmp_path):
    server.routes[f"/{NAME}"] = (200, {"ETag": "1"}, body)
    assert ["downloading" in pick(f"{server.url}/{NAME}").stderr for _ in range(2)] == [True, False]
    replaced = wheel(tmp_path, "ext-1.0+cu121torch2.4", {"_C.so": extension([89])})
    server.routes[f"/{NAME}"] = (200, {"ETag": "2"}, replaced.read_bytes())
    assert "its cubins are sm_89" in pick(f"{server.url}/{NAME}").stderr


def test_a_find_links_page(server, tmp_path):
    local = wheel(tmp_path, "ext-3.0+torch2.4", {"_C.so": extension([75])})
    links = [f'<a href="{local.as_uri()}">', '<a href="http://[">', f'<a data-yanked href="ext-2.0-{TAGS}.whl">']
    links += [f'<a href="torch-2.{minor}.0%2Bcu121/ext-1.0-{TAGS}.whl">' for minor in (5, 4, 3)]
    server.routes["/all.html"] = '<base href="/whl/">' + "".join(links)
    chosen = f"/whl/torch-2.4.0%2Bcu121/ext-1.0-{TAGS}.whl"
    server.routes[chosen] = wheel(tmp_path, "ext-1.0", {"_C.so": extension([75])}).read_bytes()
    assert pick(f"{server.url}/all.html").stdout == f"{server.url}{chosen}\n"
    assert [path for path, _ in server.requests] == ["/all.html", chosen]


def test_a_password_is_sent_but_not_shown(server, body):
    server.routes |= {"/": f'<a href="{NAME}">', f"/{NAME}": body}
    result = pick(server.url.replace("//", "//me:se%40cret@"))
    assert result.stdout == f"{server.url}/{NAME}\n"
    assert {header for _, header in server.requests} == {f"Basic {base64.b64encode(b'me:se@cret').decode()}"}


@pytest.mark.parametrize(
    ("fragment", "reply", "message"),
    [
        ("", lambda body: (200, {"Content-Length": len(body)}, body[:500]), "was cut after 500 B of"),
        ("", lambda body: (200, {"Content-Length": None, "Transfer-Encoding": "chunked"}, b"9\r\nPK"), "was cut"),
        ("", lambda body: (200, {"Content-Length": None}, body[:500]), "is a damaged archive"),
        ("", lambda body: (200, {"Content-Length": 10**11}, b""), "is oversized"),
        ("", lambda body: (503, {}, b""), "answered 503"),
        ("", lambda body: (302, {"Location": "file:///nowhere"}, b""), "answered 302"),
        ("#sha256=00", lambda body: body, "has the wrong hash"),
    ],
)
def test_a_bad_download_is_named_and_not_kept(server, body, tmp_path, fragment, reply, message):
    server.routes[f"/{NAME}"] = reply(body)
    result = pick(f"{server.url}/{NAME}{fragment}")
    assert (result.exit_code, result.stdout, cached(tmp_path)) == (1, "", [])
    assert message in result.stderr


def test_downloads_are_bounded_and_go_on_in_the_next_run(server, tmp_path):
    server.routes["/all.html"] = ""
    for version in range(1, 6):
        path = wheel(tmp_path, f"ext-{version}+torch2.4", {"_C.so": extension([75 if version == 1 else 80])})
        server.routes[f"/{path.name}"] = (200, {"ETag": "1"}, path.read_bytes())
        server.routes["/all.html"] += f'<a href="{path.name}">'
    assert "not inspected, after 4 downloads" in pick(f"{server.url}/all.html").stderr
    assert "/ext-1+torch2.4" in pick(f"{server.url}/all.html").stdout


def test_files_for_another_python_are_not_downloaded(server, tmp_path):
    server.routes["/simple/ext/"] = ""
    for version, python in enumerate(["not a specifier", *["&gt;=3.12"] * 5], 1):
        path = wheel(tmp_path, f"ext-{version}", tags="py3-none-any")
        server.routes[f"/{path.name}"] = path.read_bytes()
        server.routes["/simple/ext/"] += f'<a href="/{path.name}" data-requires-python="{python}">'
    old, new = (wheels("pick", "ext", "--from", f"{server.url}/simple", "--python", v) for v in ("3.11", "3.12"))
    assert "/ext-1-" in old.stdout and "ext-6-py3-none-any.whl: needs Python >=3.12, not 3.11" in old.stderr
    assert "/ext-6-" in new.stdout
    assert [path[:6] for path, _ in server.requests if path.endswith(".whl")] == ["/ext-1", "/ext-6"]


def test_github_pages_are_followed(github, body):
    following = {"Link": f'<{github.url}/page2>; rel="next", <{github.url}/page9>; rel="last"'}
    github.routes |= {RELEASES: (200, following, '[{"assets": []}]'), "/page2": release(github, body)}
    github.routes[f"/v1/{NAME}"] = body
    assert pick("github:o/r").stdout == f"{github.url}/v1/{NAME}\n"


def test_the_releases_that_github_will_list_are_used(github, body, caplog):
    for page in range(1, 11):
        following = {"Link": f'<{github.url}/page{page + 1}>; rel="next"'}
        text = release(github, body) if page == 10 else "[]"
        github.routes[RELEASES if page == 1 else f"/page{page}"] = (200, following, text)
    github.routes |= {
        "/page11": (422, {}, '{"message": "Only the first 1000 results are available."}'),
        f"/v1/{NAME}": body,
    }
    assert pick("github:o/r").stdout == f"{github.url}/v1/{NAME}\n"
    assert "only the newest 10 pages of releases of o/r were read" in caplog.text


def test_endless_pages_of_releases_are_cut_off(github, body, caplog):
    github.routes |= {
        RELEASES: (200, {"Link": f'<{RELEASES}>; rel="next"'}, release(github, body)),
        f"/v1/{NAME}": body,
    }
    assert pick("github:o/r").exit_code == 0 and "only the newest 100 pages" in caplog.text


def test_githubs_digest_is_checked(github, body):
    github.routes |= {RELEASES: release(github, b"other"), f"/v1/{NAME}": body}
    assert "has the wrong hash" in pick("github:o/r").stderr


def test_the_token_goes_to_the_api_alone(github, body, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "made-up")
    with serving() as storage:
        github.routes[RELEASES] = (301, {"Location": "/renamed"}, "")
        github.routes["/renamed"] = release(github, body)
        github.routes["/assets/7"] = (302, {"Location": f"{storage.url}/blob"}, "")
        storage.routes |= {"/blob": body, "/all.html": ""}
        assert pick("github:o/r").exit_code == 0
        pick(f"{storage.url}/all.html")
        github.routes[RELEASES] = (200, {"Link": f'<{storage.url}/page2>; rel="next"'}, "[]")
        assert "on another host" in pick("github:o/r").stderr
        assert storage.requests == [("/blob", None), ("/all.html", None)]
    assert {header for _, header in github.requests} == {"Bearer made-up"}


def test_a_short_rate_limit_is_waited_out(github, body):
    github.routes |= {RELEASES: [(429, {"Retry-After": 0}, ""), release(github, body)], f"/v1/{NAME}": body}
    assert pick("github:o/r").exit_code == 0


def test_a_long_rate_limit_says_when_to_come_back(github):
    github.routes[RELEASES] = (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 1190}, "")
    assert "try again in 20 min, or set GITHUB_TOKEN" in pick("github:o/r").stderr


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((404, {}, ""), "shows no repository o/r"),
        ((401, {}, ""), "refused the token"),
        ("<html>", "did not answer with a list of releases"),
        ('[{"assets": [7]}]', "did not answer with a list of releases"),
        ((422, {}, ""), "answered 422"),
    ],
)
def test_github_failures(github, reply, message):
    github.routes[RELEASES] = reply
    assert message in pick("github:o/r").stderr
