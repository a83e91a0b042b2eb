import io
import random
import zipfile

import pytest

from coleman_core.sources.endpoints import Endpoint
from coleman_core.sources.http import FetchError
from coleman_core.sources.remote_zip import open_remote_zip


def serve_archive(server, members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(content)
    server.files["/a.zip"] = buffer.getvalue()
    return Endpoint(f"{server.url}/a.zip", "a.zip")


@pytest.mark.parametrize("seed", range(6))
def test_each_member_is_exact_and_costs_at_most_one_request(server, seed):
    generator = random.Random(seed)
    members = {f"large/{index}": generator.randbytes(generator.choice([0, 9, 70_000, 600_000])) for index in range(20)}
    members |= {f"small/{index}": b"x" for index in range(generator.choice([0, 3000]))}
    endpoint = serve_archive(server, members, generator.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    names = generator.sample(list(members)[:20], 20)
    with open_remote_zip(endpoint) as archive:
        assert len(server.requests) <= 3
        assert [archive.read(name) for name in names] == [members[name] for name in names]
        assert len(server.requests) <= 3 + len(names)
        server.byte_limits = [generator.randrange(1, 50_000) for _ in range(30)]
        assert [archive.read(name) for name in names] == [members[name] for name in names]


def test_member_is_readable_after_failed_request(server):
    content = random.Random(1).randbytes(200_000)
    with open_remote_zip(serve_archive(server, {"a": content})) as archive:
        server.responses = [(403, {})]
        with pytest.raises(FetchError, match="403"):
            archive.read("a")
        assert archive.read("a") == content
