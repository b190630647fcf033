"""The mover's steps, at which BALLAST_FAULT can kill or freeze it."""

START = ["claimed", "copying", "armed", "published", "slot-created", "attached"]
COPY = ["snapshot", "round-applied", "round-committed", "chunk-copied", "chunk-committed"]
PROOF = ["verifying", "chunk-compared", "proved", "ready"]
CUTOVER = ["switching", "locked", "sealed", "released"]
PUBLISHED = ["map-published", "granted", "granted-durably", "capture-dropped", "handed-over"]
UNOWNED = ["released", "map-published"]  # Neither shard takes writes for the slice.
FORWARD = START + COPY + PROOF + CUTOVER + PUBLISHED

BY_RANGES = ["reconcile-mended", "reconcile-chunk"]
RECONCILE = ["recent-copied", "differences-copied", *BY_RANGES, "reconciled"]
ABORT = ["claimed", "reclaimed", "capture-dropped", "chunk-deleted", "aborted"]
CLEAN = ["claimed", "cleaning", "chunk-deleted", "deleted", "done"]

WHOLE_LOAD = ["leaf-copied", "leaf-indexed", "leaf-swapped", "leaf-committed"]
REBUILD = ["twin-created", "chunk-committed", "index-built", "chunk-compared", "locked", "sealed",
           "swapping", "swapped", "swap-recorded", "capture-dropped", "key-validated",
           "workshop-closed"]

ALL = sorted({*FORWARD, *RECONCILE, *ABORT, *CLEAN, *WHOLE_LOAD, *REBUILD, "leaf-truncated",
              "chunk-searched", "scan-corrected", "differences-deleted",
              "queue-trigger", "round-partly-applied", "chunk-half-committed", "reconcile-deleted"})
