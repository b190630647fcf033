/*
 * One move of one slice: cutover, abort, takeover, failover, cleanup and router leases.
 * README.md says what is checked and what is left out. Each d_step is one transaction, and each
 * inline is named after the function in src/move that it models.
 */

#ifndef ATTEMPTS
#define ATTEMPTS 2
#endif
#ifndef FAILOVER
#define FAILOVER NOBODY
#endif
#define WRITES 2

#define SOURCE 0
#define TARGET 1
#define CATALOG 2
#define NOBODY 3

mtype = { planned, copying, switching, switched, handed_over, aborting, aborted };

/* What a server has committed. A shard uses the first five fields, and the catalog the last four. */
typedef Disk {
  byte rows;      /* One bit for each write. */
  bool flipped;   /* ballast.transfer.switched: ownership has left the source, or reached the target. */
  bool departed;  /* The source's sequence, which no rollback undoes. */
  byte seal;
  byte claim;
  mtype stage = planned;
  bool leased;    /* The router's lease runs, */
  bool guarding;  /* and it had the move's notice when it took it. */
}

Disk server[3];
byte fragile = FAILOVER;  /* The server that may fail over, once. */
Disk standby;           /* What its standby has flushed. */
hidden Disk blank;
byte failed = NOBODY;

byte claims;       /* The last claim given out. */
byte lock_holder;  /* The claim whose session holds the move's lock on the source. */
byte map_writer;   /* The claim whose transaction holds the next map, uncommitted. */
byte writing = NOBODY;  /* The shard on which a write has passed the fence and not yet committed. */
byte acknowledged;      /* One bit for each write. */

#define catalog server[CATALOG]
#define published (catalog.stage == switched || catalog.stage == handed_over)
#define owner (published -> TARGET : SOURCE)
/* ballast.guard(): the source's sequence overrules the row. */
#define accepts(shard) (shard == SOURCE -> !server[SOURCE].departed : server[TARGET].flipped)

#define I1 (!(accepts(SOURCE) && accepts(TARGET)))
#define complete(shard) (server[shard].rows == acknowledged)
#define I2 (complete(owner) && (!accepts(SOURCE) || complete(SOURCE)) && \
                               (!accepts(TARGET) || complete(TARGET)))
/* A move that has ended leaves the slice writable where the map says. */
#define SERVED (!(catalog.stage == handed_over || catalog.stage == aborted) || accepts(owner))

inline copy(from, to) {
  to.rows = from.rows; to.flipped = from.flipped; to.departed = from.departed;
  to.seal = from.seal; to.claim = from.claim; to.stage = from.stage;
  to.leased = from.leased; to.guarding = from.guarding
}

inline flush(at) {
  if
  :: fragile == at -> copy(server[at], standby)
  :: else
  fi
}

/* ---- A worker. A failed step ends its attempt, so here such a step simply blocks for ever. ---- */

#define connected(at) (failed != at || reconnected)
#define holds_move (connected(CATALOG) && !map_writer && catalog.claim == claim)
#ifdef SHARDS_IGNORE_CLAIMS
#define holds(shard) (connected(shard))
#else
#define holds(shard) (connected(shard) && server[shard].claim == claim)
#endif

inline durably(at) { d_step { connected(at); flush(at) } }

inline record_claim(shard) {
  d_step { connected(shard) && server[shard].claim <= claim; server[shard].claim = claim }
}

inline set_stage(allowed, next) {
  d_step { holds_move && (allowed); catalog.stage = next };
  durably(CATALOG)
}

inline round(sealed) {
  d_step { connected(SOURCE); snapshot = server[SOURCE].rows };
  d_step {
#ifdef SHARDS_IGNORE_CLAIMS
    holds(TARGET);
#else
    holds(TARGET) && !server[TARGET].flipped;
#endif
    server[TARGET].rows = snapshot;
    snapshot = 0;
    server[TARGET].seal = (sealed -> claim : server[TARGET].seal)
  }
}

inline grant() { d_step { holds(TARGET); server[TARGET].flipped = true } }

inline open_pending_map() {
  d_step {
#ifdef PUBLISH_UNCHECKED
    !map_writer;
#else
    holds_move && (catalog.stage == copying || catalog.stage == switching);
#endif
    map_writer = claim
  }
}

inline publish() {
  d_step { map_writer == claim; map_writer = 0; catalog.stage = switched };
#ifndef PUBLISH_NOT_DURABLE
  durably(CATALOG)
#endif
}

inline release() {
  d_step {
#ifdef RELEASE_WITHOUT_LOCK
    holds(SOURCE) && !server[SOURCE].flipped;
#else
    holds(SOURCE) && !server[SOURCE].flipped && lock_holder == claim;
#endif
    server[SOURCE].departed = true
  };
  d_step {
#ifdef RELEASE_WITHOUT_LOCK
    holds(SOURCE);
#else
    holds(SOURCE) && lock_holder == claim;
#endif
    server[SOURCE].flipped = true;
    server[SOURCE].seal = claim
  };
#ifndef RELEASE_NOT_DURABLE
  durably(SOURCE)
#endif
}

inline cut_over() {
#ifndef CUTOVER_IGNORES_LEASES
  connected(CATALOG) && (!catalog.leased || catalog.guarding);
#endif
  set_stage(catalog.stage == copying || catalog.stage == switching, switching);
  open_pending_map();
  d_step { holds(SOURCE) && !lock_holder && writing != SOURCE; lock_holder = claim };
  round(true);
#ifndef LAST_ROUND_NOT_DURABLE
  durably(TARGET);
#endif
#ifdef GRANT_BEFORE_RELEASE
  grant();
#endif
  release();
  publish();
  grant()
}

inline finish_interrupted_switch() {
  record_claim(TARGET);
  if
  :: d_step { connected(TARGET) && server[TARGET].seal == server[SOURCE].seal };
#ifndef RELEASE_NOT_DURABLE
     durably(SOURCE);
#endif
     durably(TARGET);
     open_pending_map();
     publish()
  :: true ->  /* The target is out of reach, or has lost the last round. */
     set_stage(catalog.stage == switching, aborting);
     goto end_of_attempt
  fi
}

inline hand_over() {
  record_claim(TARGET);
  grant();
  durably(TARGET);
  set_stage(catalog.stage == switched, handed_over)
}

inline undo() {
  record_claim(SOURCE);
  d_step { holds(SOURCE); server[SOURCE].flipped = false; server[SOURCE].departed = false };
#ifndef RECLAIM_NOT_DURABLE
  durably(SOURCE);
#endif
  record_claim(TARGET);
  d_step { holds(TARGET) && !server[TARGET].flipped; server[TARGET].rows = 0 };
  set_stage(catalog.stage == aborting, aborted)
}

inline clean_up() {
  d_step { holds(SOURCE) && server[SOURCE].flipped; server[SOURCE].rows = 0 }
}

/* A takeover may come at any time, so the worker before may be dead, frozen or still running. */
active [ATTEMPTS] proctype attempt() {
  byte claim, snapshot;
  bool reconnected;
  mtype found;

  d_step {
    claims == _pid && !map_writer;
    claims++; claim = claims; catalog.claim = claim;
    found = catalog.stage;
    reconnected = failed != NOBODY
  };
#ifndef TAKEOVER_NOT_DURABLE
  durably(CATALOG);
#endif
  if
  :: found == planned || found == copying || found == switching ->
     if
     :: found == planned -> set_stage(catalog.stage == planned, copying)
     :: else
     fi;
     found = 0;
     record_claim(SOURCE);
     if
     :: server[SOURCE].flipped -> finish_interrupted_switch()
     :: else ->
        d_step {
          holds(SOURCE) && !server[SOURCE].flipped;
          server[SOURCE].departed = false
        };
        record_claim(TARGET);
        round(false);
        cut_over()
     fi;
     hand_over();
     clean_up()
  :: found == switched -> hand_over(); record_claim(SOURCE); clean_up()
  :: found == aborting -> undo()
  :: else
  fi;
end_of_attempt:
  skip
}

/* ---- Everything else that can happen. ---- */

/* Writes go to either shard, whatever the map says. */
active proctype application() {
  byte next = 1;
  do
  :: d_step { writing == NOBODY && next < 1 << WRITES && accepts(SOURCE) && !lock_holder; writing = SOURCE }
  :: d_step { writing == NOBODY && next < 1 << WRITES && accepts(TARGET); writing = TARGET }
  :: d_step {
       writing != NOBODY;
       server[writing].rows = server[writing].rows | next;
       flush(writing);
       acknowledged = acknowledged | next;
       next = next << 1;
       writing = NOBODY
     }
  od
}

bool trusts;  /* The router's own view of its lease, which never outlasts the catalog's. */

active proctype world() {
  do
  :: d_step {  /* ballast abort */
       !map_writer && !published && catalog.stage != aborted;
       catalog.stage = aborting
     }
  :: d_step { lock_holder; lock_holder = 0 }  /* An unlock, a timeout or a lost connection. */
  :: d_step { map_writer; map_writer = 0 }
  :: d_step { catalog.leased; catalog.leased = false; trusts = false }
  :: d_step { fragile != NOBODY; flush(fragile) }
  :: d_step {
       fragile != NOBODY;
       copy(standby, server[fragile]);
       failed = fragile;
       lock_holder = (failed == SOURCE -> 0 : lock_holder);
       map_writer = (failed == CATALOG -> 0 : map_writer);
       writing = (failed == writing -> NOBODY : writing);
       trusts = trusts && failed != CATALOG;  /* Assumed: see README.md. */
       fragile = NOBODY;
       copy(blank, standby)
     }
  od
}

#ifdef ROUTER
/* The router's view: which shard it sends the slice to, and whether it guards it. */
byte route = SOURCE;
bool guards, noticed;

#define moving (catalog.stage != planned && catalog.stage != handed_over && catalog.stage != aborted)

active proctype follower() {
  do
  :: d_step { route = owner; guards = moving; noticed = catalog.stage != planned }
  :: d_step {  /* ballast.renew_lease() */
#ifndef RENEWAL_IGNORES_NOTICE
       route == owner && noticed == (catalog.stage != planned);
#endif
       catalog.leased = true; catalog.guarding = noticed; trusts = true
     }
  od
}

/* A guarded read is right by I2. This is one that goes without the guard. */
active proctype reader() {
  byte shard;
  bool read_is_current;
  d_step { trusts && !guards; shard = route };
  read_is_current = complete(shard);
  d_step {
#ifndef READER_SKIPS_RECHECK
    trusts && !guards && route == shard;
#endif
    assert(read_is_current)
  }
}
#endif

active proctype monitor() {
  bool one_writer, nothing_lost, served;
  d_step {
    !(I1 && I2 && SERVED);
    one_writer = I1; nothing_lost = I2; served = SERVED;
    assert(one_writer); assert(nothing_lost); assert(served)
  }
}
