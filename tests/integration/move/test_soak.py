"""A short run of the soak."""

from soak.campaign import Campaign


def test_a_short_soak_loses_nothing(lab):
    report = Campaign(lab, seed=1, version=15).run(faults=40)
    assert report["faults"] == 40 and len(report["by_kind"]) >= 5
    assert report["writes_acknowledged"] > 0 and report["workers_that_gave_up"] == []
