"""A short run of the soak."""

from soak.campaign import Campaign


def test_a_short_soak_loses_nothing(lab, exhaustive):
    faults = 40 if exhaustive else 20
    report = Campaign(lab, seed=1, version=15).run(faults=faults)
    assert report["faults"] == faults and len(report["by_kind"]) >= 5
    assert report["writes_acknowledged"] > 0 and report["workers_that_gave_up"] == []
