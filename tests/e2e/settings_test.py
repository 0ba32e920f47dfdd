"""The config file, and what describes the settings."""

import re

import pytest
import small_models


def check(site, content, *flags, code=0):
    (site.folder / "conf").write_bytes(content)
    return site.run("tensord", "--config", "conf", "--check-config", *flags, code=code)


@pytest.mark.parametrize(
    "content",
    [
        b"threads = 3\nmax-gpu-bytes = 2M\n",
        b"\xef\xbb\xbfthreads = 3\r\n# A comment.\r\n\r\nmax-gpu-bytes = 2 MiB\r\n",
        b"\tthreads=03 # Not octal.\rmax_gpu_bytes = '2048k'\rlisten =",
    ],
)
def test_files_as_people_save_them(site, content):
    assert check(site, content) == "conf is sound\n"
    site.daemon("--config", "conf")
    info = site.info()
    assert (info["cpu"]["threads"], info["limits"]["max_gpu_bytes"]) == (3, 2 << 20)


@pytest.mark.parametrize(
    "content, says",
    [
        (b"# A\r\n\r\nthread = 2\r\n", "line 3: there is no setting 'thread'"),
        (b"threads = 2\nconfig = other\n", "line 2: there is no setting 'config'"),
        (b"\n[main]\n", "line 2: '[main]' must be `key = value`"),
        (b"threads = 2\nthreads = 3\n", "line 2: 'threads' is set on line 1 already"),
        (b"threads = many\n", "line 1: --threads: 'many' must be a whole number from 1 to 1024"),
        (b"max-buffers = 99999999999G\n", "line 1: --max-buffers"),
        (b"insecure-listen = perhaps\n", "line 1: "),
        (b'socket = "/a\n', "line 1: the value has no closing quote"),
        (b"\x1b[2J = 1\n", r"there is no setting '\x1b[2J'"),
        ("threads = 2\n".encode("utf-16"), "UTF-16"),
        (b"listen = 7433\n", "line 1: --listen: '7433' must be HOST:PORT"),
        (b"listen = 0.0.0.0:7433\ninsecure-listen = false\n", "needs tls-cert and tls-key"),
        (b"metrics = 0.0.0.0:9433\n", "--insecure-metrics"),
        (b"realtime-group = no-such-group\n", "there is no group 'no-such-group'"),
        (b"tls-cert = x.npy\ntls-key = x.npy\n", "holds no PEM certificate"),
        (b"token-file = missing\n", "token-file: 'missing': cannot open"),
    ],
)
def test_mistakes_are_named(site, content, says):
    assert says in check(site, content, code=2)


def test_a_flag_overrides_the_file(site):
    check(site, b"listen = 0.0.0.0:1\n", "--listen=127.0.0.1:1")
    check(site, b"listen = 0.0.0.0:1\ninsecure-listen = true\n", "--insecure-listen=false", code=2)


def test_the_sample_and_the_man_pages_cover_every_setting_and_command(site):
    flags = set(re.findall(r"^  (?:-h,)?--([a-z-]+)", site.run("tensord", "--help"), re.MULTILINE))
    sample = (site.root / "deploy/tensord.conf").read_text()
    settings = dict(re.findall(r"^#?([a-z-]+) = (.*)", sample, re.MULTILINE))
    assert flags - set(settings) == {"help", "version", "config", "check-config", "socket"}
    plain = {k: v for k, v in settings.items() if not re.match("tls|token|realtime|listen", k)}
    check(site, "".join(f"{key} = {value}\n" for key, value in plain.items()).encode())

    page = (site.root / "deploy/man/tensord.8").read_text().replace("\\-", "-")
    for flag in flags - {"help", "version"}:
        assert re.sub("^max-|-per-user$", "", flag) in page
    page = (site.root / "deploy/man/tensorctl.1").read_text()
    commands = re.findall(r"^  ([a-z]+) ", site.ctl("--help"), re.MULTILINE)
    assert len(commands) > 5 and all(
        re.search(rf"^\.B[IR]? {c}\b", page, re.MULTILINE) for c in commands
    )
    assert sorted(complete(site, "tensorctl ")) == sorted(commands)


def complete(site, line):
    script = """source "$0"; COMP_LINE=$1; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _tensord_complete "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    return site.run(
        "bash", "-c", script, site.root / "deploy/completion.sh", line, *line.split(" ")
    ).split()


def test_completion_asks_the_daemon(site):
    assert complete(site, "tensord --tls-c") == ["--tls-cert", "--tls-client-ca"]
    assert complete(site, "tensorctl run arg") == []
    site.daemon()
    assert sorted(complete(site, "tensorctl run arg")) == ["argmax", "argmin"]
    assert complete(site, "tensorctl run argmax x.npy --las") == ["--last-index"]
    assert complete(site, "tensorctl bench sum x.npy --device g") == ["gpu"]
    for name in ("argument.onnx", "other.onnx"):
        (site.folder / name).write_bytes(small_models.identity("float32", [1]))
    site.ctl("load", "arg-1", "other.onnx")
    assert complete(site, "tensorctl unload ") == ["arg-1"]
    assert complete(site, "tensorctl run arg")[2:] == ["arg-1", "argument.onnx"]
    assert complete(site, "tensorctl run other.onnx photo.jpg --lab") == ["--labels"]
