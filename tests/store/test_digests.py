from coleman_core.store.digests import digest_json


def test_digest_json_hashes_compact_sorted_text():
    # printf '{"a":1,"b":2}' | sha256sum
    assert digest_json({"b": 2, "a": 1}) == "43258cff783fe7036d8a43033f830adfc60ec037382473548ac742b888292777"
