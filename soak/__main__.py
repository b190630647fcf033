"""./run soak --faults 1000 --seed 1"""

import argparse
import json
import sys
import time

from harness import Lab
from soak.campaign import Campaign
from soak.errands import WEIGHTS
from soak.stage import LAYOUTS


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run soak", description=(
        "Moves ranges among three local shards while faults strike, and checks that no "
        "acknowledged write is lost or doubled."))
    parser.add_argument("--faults", type=int, default=1000, help="how many to inject")
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices, not the timing")
    parser.add_argument("--postgres", type=int, default=15, help="the servers' major version")
    work = parser.add_mutually_exclusive_group()
    work.add_argument("--only", nargs="+", default=(), help="run only these errands",
                      choices=[errand.__name__ for errand in WEIGHTS])
    work.add_argument("--layout", choices=LAYOUTS, default="plain",
                      help="in all but plain, whole tables move: loaded bare, and truncated")
    options = parser.parse_args()
    start = time.monotonic()
    with Lab() as lab:
        campaign = Campaign(lab, options.seed, options.postgres, options.only, options.layout)
        try:
            report = campaign.run(options.faults)
        except (AssertionError, TimeoutError):
            for process in campaign.stage.fleet.processes[-4:]:
                print(f"$ {process.command}\n{process.stderr[-3000:]}", file=sys.stderr)
            raise
    print(json.dumps({"seed": options.seed, "seconds": round(time.monotonic() - start), **report},
                     indent=2))
    return 1 if report["workers_that_gave_up"] else 0


if __name__ == "__main__":
    sys.exit(main())
