from coleman_core.history.importer import export_history
from coleman_core.history.synthetic import add_synthetic_history, declare_synthetic_history, generate_rows


def test_add_synthetic_history_is_seeded_and_labeled(workspace):
    history = add_synthetic_history(workspace, "one")
    declare_synthetic_history(workspace, "two")
    assert export_history(workspace, "two").identity == history.identity
    assert history.manifest.generated
    assert 0.05 < history.manifest.counts.failing_builds / history.manifest.counts.builds < 0.4
    assert not generate_rows(20, 20, 1).equals(generate_rows(20, 20, 2))
    assert generate_rows(1, 1).height == 1
